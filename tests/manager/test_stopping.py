"""Signals to a manager in the foreground: stopping and reloading."""

import os
import signal
import sys
from pathlib import Path

import pytest

on_sqlite = pytest.mark.databases("sqlite")

# Its subprocess must come through a graceful stop unharmed, and must not outlive a sudden one.
WITH_SUBPROCESS = """
    import subprocess
    from jobs import note

    def work(message):
        script = f"until [ -e released-{message.id} ]; do sleep 0.02; done"
        with subprocess.Popen(["sh", "-c", script]) as shell:
            note("start", message)
        note("end", message, code=shell.returncode)
"""
# As `timeout` does, and the tools that run a command in an environment.
LAUNCHER = """
import signal, subprocess, sys, time
child = subprocess.Popen(sys.argv[1:])
signal.signal(signal.SIGTERM, lambda number, _: (time.sleep(0.01), child.send_signal(number)))
sys.exit(child.wait())
"""


@pytest.fixture
def busy(scene):
    """Starts a manager that is in the middle of one message, with another waiting."""

    def start(*options, launcher=()):
        scene.project.write("shelling.py", WITH_SUBPROCESS)
        scene.subscribe("orders", "shelling.work", attempts=1)
        scene.queue.send_many("orders", ["running", "next"])
        manager = scene.project.start(*launcher, "taskmanager", "run", "--workers", 1, *options)
        return manager, scene.wait_for("orders")[0]

    return start


def assert_ended_cleanly(scene, manager):
    assert manager.wait(30) == 0, manager.output()
    assert scene.queue.managers() == []
    scene.wait(lambda: not scene.project.processes())
    assert "Traceback" not in manager.output() and "ERROR" not in manager.output()
    assert manager.output().endswith("stopped\n")


def assert_it_finishes_first(scene, manager, running):
    scene.wait(lambda: [each.state for each in scene.queue.managers()] == ["stopping"])
    scene.release(running.id)
    assert_ended_cleanly(scene, manager)
    assert [(event.id, event.code) for event in scene.events(what="end")] == [(running.id, 0)]
    assert scene.states(None) == [("next", "waiting", 0)]


def assert_it_gave_back(scene, manager):
    assert_ended_cleanly(scene, manager)
    assert scene.states(None) == [("running", "waiting", 0), ("next", "waiting", 0)]


@on_sqlite
def test_sigterm_finishes_what_runs_and_starts_nothing_more(scene, busy):
    manager, running = busy()
    manager.terminate()
    assert_it_finishes_first(scene, manager, running)


@on_sqlite
def test_ctrl_c_to_the_process_group_does_the_same(scene, busy):
    manager, running = busy()
    os.killpg(manager.pid, signal.SIGINT)
    assert_it_finishes_first(scene, manager, running)


@on_sqlite
def test_a_signal_to_every_process_of_the_manager_does_the_same(scene, busy):
    manager, running = busy()
    for number in (signal.SIGINT, signal.SIGTERM):  # a worker must survive either
        os.kill(running.pid, number)
    manager.send_signal(signal.SIGINT)
    assert_it_finishes_first(scene, manager, running)


@on_sqlite
def test_a_launcher_that_passes_on_the_groups_signal_does_not_make_it_a_second_one(scene, busy):
    launcher, running = busy(launcher=[sys.executable, "-c", LAUNCHER])
    os.killpg(launcher.pid, signal.SIGTERM)
    assert_it_finishes_first(scene, launcher, running)


def test_a_second_signal_stops_now_and_uses_no_attempt(scene, busy):
    manager, _ = busy("--grace", "1h")
    manager.send_signal(signal.SIGINT)
    manager.wait_for("stopping")
    scene.wait(lambda: "stopping now" in manager.output() or manager.send_signal(signal.SIGINT))
    assert_it_gave_back(scene, manager)


@on_sqlite
def test_the_end_of_the_grace_stops_now_and_uses_no_attempt(scene, busy):
    manager, running = busy("--grace", "0.2s")
    manager.terminate()
    assert_it_gave_back(scene, manager)
    assert f"message {running.id} of channel orders" in manager.output()


@on_sqlite
def test_a_stop_in_the_middle_of_a_backlog_repeats_and_loses_nothing(scene):
    scene.subscribe("orders")
    ids = scene.queue.send_many("orders", [""] * 2000 + ["hold"] + [""] * 2000)
    manager = scene.project.manager("--threads", 2)
    scene.wait_for("orders", 2001)
    manager.terminate()
    manager.wait_for("stopping")
    scene.release(ids[2000])
    assert_ended_cleanly(scene, manager)
    left = scene.queue.peek(limit=len(ids))
    assert sorted(each.id for each in scene.events(what="end") + left) == ids
    assert {(each.state, each.attempt) for each in left} <= {("waiting", 0)}


@on_sqlite
def test_sighup_brings_new_code_while_the_old_finishes(scene):
    scene.subscribe("orders", attempts=1)
    manager = scene.project.manager("--grace", "0.1s")  # a reload is no stop, so this does not apply
    old = scene.hold("orders")
    jobs = Path("jobs.py")
    jobs.write_text(jobs.read_text().replace('note("end"', 'note("end of the new code"'))
    manager.send_signal(signal.SIGHUP)
    scene.queue.send("orders", "second")
    (new,) = scene.wait_for(what="end of the new code")
    assert new.pid != old.pid

    scene.release(old.id)
    scene.drain()
    assert [(event.id, event.attempt) for event in scene.events(what="end")] == [(old.id, 1)]
    scene.wait(lambda: [worker.pid for worker in scene.queue.workers()] == [new.pid])
    manager.terminate()
    assert_ended_cleanly(scene, manager)
