"""A handler that the manager cannot import costs its messages nothing, and holds up no other."""

import os
import signal

import pytest

pytestmark = pytest.mark.databases("sqlite")

FIXED = "from jobs import work as handle\n"


def problems(scene):
    return {name: text for worker in scene.queue.workers() for name, text in worker.problems.items()}


def test_it_says_so_once_keeps_trying_and_recovers_when_the_files_are_fixed(scene, command, url):
    scene.project.write("typo.py", "def handle(message:\n")
    scene.project.write("shape.py", "def handle():\n    pass\n")
    scene.project.write("raises.py", "import jobs\njobs.note('import')\nraise KeyError('API_KEY')\n")
    causes = {"absent": "No module named", "typo": "SyntaxError", "shape": "one argument", "raises": "API_KEY"}
    for name in causes:
        scene.subscribe(name, f"{name}.handle", attempts=1)
        scene.queue.send(name)
    scene.subscribe("sound")
    manager = scene.project.manager("--workers", 2)
    scene.queue.send("sound")
    scene.wait_for("sound")
    scene.wait_for(what="import", count=3)

    errors = [line for line in manager.output().splitlines() if " ERROR " in line]
    status = command("status", "--url", url).out
    for name, cause in causes.items():
        (error,) = (line for line in errors if f"{name}.handle" in line)
        assert cause in error and cause in status
        assert scene.states(name) == [("", "waiting", 0)]

    for name in causes:
        scene.project.write(f"{name}.py", FIXED)
    scene.drain()
    assert [event.attempt for name in causes for event in scene.events(name)] == [1] * len(causes)
    scene.wait(lambda: not problems(scene))
    manager.wait_for("typo.handle imports now")
    assert "jobs.work imports now" not in manager.output()


def test_a_function_that_a_deploy_adds_to_a_loaded_module_is_found(scene):
    module = scene.project.write("shop.py", FIXED)
    scene.subscribe("old", "shop.handle")
    scene.subscribe("new", "shop.added")
    scene.project.manager()
    scene.project.write("shop.py", f"{FIXED}added = handle\n")
    os.utime(module, (1e9, 1e9))  # as rsync and tar leave it
    scene.queue.send("new")
    assert scene.wait_for("new")[0].attempt == 1


def test_it_says_so_again_when_a_later_deploy_brings_the_same_fault_back(scene):
    scene.subscribe("orders", "shop.handle")
    manager = scene.project.manager()
    module = scene.project.write("shop.py", FIXED)
    manager.send_signal(signal.SIGHUP)
    manager.wait_for("reloading")
    scene.queue.send("orders")
    scene.drain()
    module.unlink()
    manager.send_signal(signal.SIGHUP)
    scene.wait(lambda: manager.output().count("cannot import shop.handle") == 2)


def test_an_import_that_ends_the_worker_is_named_and_left_out_until_a_reload(scene):
    scene.project.write("fatal.py", "import os\nos.abort()\n")
    scene.subscribe("fatal", "fatal.handle", attempts=1)
    scene.subscribe("sound")
    scene.queue.send("fatal")
    scene.queue.send("sound")
    manager = scene.project.manager()
    scene.wait_for("sound")
    assert "SIGABRT while importing fatal.handle" in manager.output()
    assert list(problems(scene)) == ["fatal.handle"]
    assert scene.states("fatal") == [("", "waiting", 0)]

    scene.project.write("fatal.py", FIXED)
    manager.send_signal(signal.SIGHUP)
    assert scene.wait_for("fatal")[0].attempt == 1


def test_until_empty_runs_the_rest_and_then_fails_with_the_reason(scene):
    for channel, handler in {"absent": "absent.handle", "unused": "unused.handle", "sound": "jobs.work"}.items():
        scene.subscribe(channel, handler)
    scene.queue.send("absent")
    scene.queue.send("sound")
    error = scene.run_until_empty(expect=2).stderr
    assert "No module named 'absent'" in error and "unused" not in error and error.count("\n") == 1
    assert scene.states(None) == [("", "waiting", 0)]
    assert scene.events("sound")
