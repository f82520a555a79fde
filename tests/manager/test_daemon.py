"""`taskmanager run -d`, and the commands that find it by its pid file."""

import os
import secrets
from contextlib import suppress

import psutil
import pytest
import sqlalchemy as sa

from taskmanager.options import default_workers
from tests.support.waiting import wait_until

on_sqlite = pytest.mark.databases("sqlite")


def test_the_first_minute(bare_project, command, folder):
    bare_project.write("shop.py", "def ship(message):\n    print('shipping', message.json())\n")
    bare_project.run("mq", "subscribe", "--channel", "orders", "shop.ship")
    bare_project.run("mq", "send", "--channel", "orders", "--share", "PS", '{"id": 7}')
    started = bare_project.run("taskmanager", "run", "-d")
    pid = int((folder / "taskmanager.pid").read_text())
    assert str(folder / "mq.db") in started.stderr and str(pid) in started.stderr
    assert os.getsid(pid) != os.getsid(0)
    assert command("status").out.count("  worker ") == default_workers()
    wait_until(lambda: "shipping {'id': 7}" in command("logs").out)

    refusal = bare_project.run("taskmanager", "run", "-d", expect=2).stderr
    assert f"already running as process {pid}" in refusal

    command("stop")
    assert bare_project.processes() == []
    assert not (folder / "taskmanager.pid").exists()
    assert command("logs").out.endswith("stopped\n")
    command("status", expect=1)


@on_sqlite
def test_reload_stop_and_stop_now(scene, command):
    files = ("--pidfile", "run/other.pid")
    (scene.project.folder / "run").mkdir()
    scene.subscribe("orders", attempts=1)
    scene.project.run("taskmanager", "run", "-d", "--workers", 1, "--grace", "1h", "--log-file", "other.log", *files)
    old = scene.hold("orders", "hold, and finish")
    command("reload", *files)
    new = scene.hold("orders", "hold for ever")
    assert new.pid != old.pid

    stop = scene.project.start("taskmanager", "stop", *files)
    scene.wait_for_log("stopping: SIGTERM")
    scene.release(old.id)
    scene.wait(lambda: len(scene.queue.peek()) == 1)
    assert stop.poll() is None

    command("stop", "--now", *files)
    assert scene.states(None) == [("hold for ever", "waiting", 0)]
    assert stop.wait(30) == 0
    assert scene.project.processes() == []
    assert "reloading" in command("logs", "--log-file", "other.log").out


@on_sqlite
def test_a_stale_pid_file_is_never_trusted(scene, command, url):
    bystander = scene.project.start("sleep", 600)
    pidfile = scene.project.write("taskmanager.pid", f"{bystander.pid}\n")
    assert "No daemon" in command("stop").err
    assert "No daemon" in command("stop", "--now").err
    assert "taskmanager run -d" in command("reload", expect=2).err
    scene.project.run("taskmanager", "run", "-d", "--workers", 1)
    assert int(pidfile.read_text()) == scene.queue.managers()[0].pid

    for process in scene.project.processes():
        if process.pid != bystander.pid:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    scene.wait(lambda: [each.pid for each in scene.project.processes()] == [bystander.pid])
    assert pidfile.exists()
    assert "Manager" not in command("status", "--url", url, expect=1).out
    assert "No daemon" in command("stop").err
    assert bystander.poll() is None


@on_sqlite
@pytest.mark.parametrize(
    ("option", "path", "cause"),
    [
        ("--log-file", "absent/x.log", "No such file"),
        ("--pidfile", "absent/x.pid", "No such file"),
        ("--pidfile", "notes.txt", "pid"),
    ],
)
def test_a_file_that_it_cannot_use_is_the_reason_for_failing(project, option, path, cause):
    notes = project.write("notes.txt", "not to be overwritten")
    error = project.run("taskmanager", "run", "-d", "--workers", 1, option, path, expect=2).stderr.splitlines()[-1]
    assert error.startswith("taskmanager: ") and path in error and cause in error
    assert project.processes() == []
    assert notes.read_text() == "not to be overwritten"
    assert not (project.folder / "taskmanager.pid").exists()


@pytest.mark.databases("postgresql")
def test_a_password_is_shown_nowhere(scene, command, url):
    # A server that trusts its local users ignores a password, and any other has one in the URL already.
    password = sa.make_url(url).password or secrets.token_hex(8)
    url = sa.make_url(url).set(password=password).render_as_string(hide_password=False)
    del scene.project.env["MQ_URL"]
    scene.subscribe("orders", attempts=1)
    scene.queue.send("orders", "fail")
    shown = scene.project.run("taskmanager", "--url", url, "run", "-d", "--workers", 1, "-v").stderr
    shown += scene.dead_letters("orders")[0].reason
    assert len(scene.project.processes()) == 2
    shown += str([process.cmdline() for process in scene.project.processes()])
    for arguments in (["status"], ["status", "--json"], ["stop"], ["logs"]):
        shown += "".join(command(*arguments, "--url", url))
    assert sa.make_url(url).database in shown
    assert f":{password}@" not in shown
