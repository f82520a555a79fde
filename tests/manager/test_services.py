"""Services: objects with `run()` and `stop()` that a manager keeps alive."""

import os
import re
import signal

import pytest

pytestmark = pytest.mark.databases("sqlite")

SERVICES = """
    import asyncio, os, threading, time
    from concurrent.futures import ThreadPoolExecutor
    import mq
    from jobs import FOLDER, note, wait_for_release

    VERSION = 1

    class Listener:
        def __init__(self):
            self.stopped = threading.Event()

        def run(self):
            print("listening")
            note("listen", version=VERSION)
            self.stopped.wait()

        def stop(self):
            note("stop")
            self.stopped.set()

    class Flusher(Listener):
        def run(self):
            note("flusher")
            self.stopped.wait()

        def stop(self):
            self.stopped.set()
            time.sleep(0.2)  # run() has returned by now
            with ThreadPoolExecutor() as pool:
                pool.submit(mq.default_queue().send, "flushed").result()

    class Awaited:
        async def run(self):
            self.stopped = asyncio.Event()
            note("awaited")
            await self.stopped.wait()
            note("awaited to the end")

        async def stop(self):
            self.stopped.set()

    class HalfAwaited(Awaited):
        def stop(self):
            self.stopped.set()

    class Flaky(Listener):
        def run(self):
            tries = FOLDER / "tries"
            tries.write_text(before := tries.read_text() + "x" if tries.exists() else "x")
            if before == "x":
                raise ConnectionError("the broker hung up")
            if before != "xx":
                super().run()

    class Deaf(Listener):
        def stop(self):
            raise OSError("cannot hear")

    class Shapeless:
        def run(self): ...

    class Needy(Listener):
        def __init__(self, address): ...
"""


@pytest.fixture(autouse=True)
def services(scene):
    scene.project.write("services.py", SERVICES)


def reported(scene):
    return {service.name: service for service in scene.queue.managers()[0].services}


def test_each_runs_in_its_own_process_until_stop_is_called(scene, command, url):
    scene.project.write("mq.toml", 'services = ["services:Listener", "services.py:Awaited"]')
    manager = scene.project.manager("--service", "services.Listener", "--service", "services:Flusher")
    pids = [scene.wait_for(what=what)[0].pid for what in ("listen", "awaited", "flusher")]
    assert sorted(pids) == sorted(service.pid for service in reported(scene).values())
    assert len({*pids, manager.pid, scene.queue.workers()[0].pid}) == 5
    assert f"Listener: running as process {pids[0]}" in command("status", "--url", url).out
    manager.wait_for(f"service[{pids[0]}] listening")

    os.killpg(manager.pid, signal.SIGINT)
    assert manager.wait(30) == 0
    assert len(scene.events(what="stop")) == len(scene.events(what="awaited to the end")) == 1
    assert scene.queue.is_waiting("flushed"), "stop() was cut short"
    assert scene.project.processes() == []


def test_a_plain_stop_wakes_an_async_run(scene):
    manager = scene.project.manager("--service", "services:HalfAwaited", "--grace", "10s")
    scene.wait_for(what="awaited")
    manager.terminate()
    assert manager.wait(30) == 0
    assert scene.events(what="awaited to the end"), manager.output()


def test_one_that_crashes_or_returns_is_restarted_with_backoff(scene, command, url):
    manager = scene.project.manager("--service", "services:Flaky")
    scene.wait_for(what="listen")
    scene.wait(lambda: reported(scene)["services:Flaky"].restarts == 2)
    assert "2 restarts, last returned" in command("status", "--url", url).out
    log = manager.output()
    assert 'raise ConnectionError("the broker hung up")' in log
    assert re.findall(r"Flaky (crashed|returned).*Restarting it in (\w+)", log) == [
        ("crashed", "500ms"),
        ("returned", "1s"),
    ]


def test_a_reload_stops_the_old_one_before_the_new_code_starts(scene):
    manager = scene.project.manager("--service", "services:Listener")
    scene.wait_for(what="listen")
    scene.project.write("services.py", SERVICES.replace("VERSION = 1", "VERSION = 22"))
    manager.send_signal(signal.SIGHUP)
    assert [event.version for event in scene.wait_for(what="listen", count=2)] == [1, 22]
    assert [event.what for event in scene.events(what=None)] == ["listen", "stop", "listen"]
    assert reported(scene)["services:Listener"].restarts == 0


def test_one_that_does_not_stop_is_ended_with_the_grace(scene):
    manager = scene.project.manager("--service", "services:Deaf", "--grace", "0.5s")
    scene.wait_for(what="listen")
    manager.terminate()
    assert manager.wait(30) == 0
    assert scene.project.processes() == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("services:Absent", "no attribute"),
        ("services:Shapeless", "run() and stop()"),
        ("services:Needy", "no arguments"),
        ("fatal:Service", "code 3"),
    ],
)
def test_one_that_cannot_be_loaded_fails_the_start(project, name, cause):
    project.write("fatal.py", "import os\nos._exit(3)\n")
    options = ("-d", "--workers", 1, "--service", name)
    error = project.run("taskmanager", "run", *options, expect=2, timeout=30).stderr
    assert name.partition(":")[2] in error and cause in error and error.count("\n") == 1
    assert project.processes() == []
