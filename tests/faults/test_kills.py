"""Workers and supervisors killed with SIGKILL."""

import random

import psutil
import pytest

from tests.faults.scene import BRIEF_LEASE, frozen, kill


def test_a_killed_workers_message_is_due_again_at_once(scene):
    scene.give("gated", "job", backoff="1h")
    manager = scene.manager()
    (first,) = scene.wait_for("start")

    kill(first.pid)

    # Not after the backoff, which is an hour, and not after the lease, which would give another reason.
    second = scene.wait_for("start", 2)[1]
    assert second.attempt == 2
    assert f"worker {first.pid} " in second.reason and "SIGKILL" in second.reason
    assert psutil.Process(second.pid).ppid() == manager.pid
    scene.open_gate()
    scene.wait_until_done("gated")
    assert not scene.dead_letters()


@pytest.mark.databases("sqlite")
def test_a_killed_workers_subprocesses_end(scene):
    scene.give("holding_the_gil", "job", attempts=1)
    scene.manager()
    (run,) = scene.wait_for("start")
    subprocesses = set(psutil.Process(run.pid).children())
    assert subprocesses

    kill(run.pid)

    scene.until(lambda: subprocesses.isdisjoint(scene.project.processes()))


@pytest.mark.databases("sqlite")
def test_a_killed_supervisor_leaves_no_process_and_loses_no_message(scene):
    scene.give("holding_the_gil", "running")
    manager = scene.manager("--lease", BRIEF_LEASE)
    scene.wait_for("start")

    kill(manager.pid)

    scene.until(lambda: not scene.project.processes())
    again = scene.queue.receive("holding_the_gil", wait=30)
    assert (again.body, again.attempt) == ("running", 2)
    assert "lease" in again.reason
    scene.until(lambda: not scene.queue.workers())


@pytest.mark.databases("sqlite")
def test_subprocesses_end_when_worker_and_supervisor_are_killed_together(scene):
    scene.give("holding_the_gil", "job")
    manager = scene.manager()
    (run,) = scene.wait_for("start")
    worker = psutil.Process(run.pid)

    with frozen(manager.pid):  # the worse order: the worker goes first, and its supervisor never learns of it
        worker.kill()
        scene.until(lambda: worker.status() == psutil.STATUS_ZOMBIE and worker.num_threads() == 1)
        manager.kill()

    scene.until(lambda: not scene.project.processes())


def test_effects_happen_exactly_once_under_kills(scene):
    chance = random.Random(3)
    bodies = []
    options = "--workers", 2, "--threads", 2, "--lease", BRIEF_LEASE
    manager = scene.manager(*options)

    for victims in ("worker", "both", "supervisor"):
        more = [f"{victims} {len(bodies) + number}" for number in range(40)]
        bodies += more
        enough = len(scene.notes("start")) + chance.randrange(1, 20)
        scene.give("effect", *more)
        worker = scene.wait_for("start", enough)[-1].pid
        kill(*{"worker": [worker], "supervisor": [manager.pid], "both": [worker, manager.pid]}[victims])
        if victims != "worker":
            manager = scene.manager(*options)

    scene.wait_until_done("effect")
    assert scene.effects() == sorted(bodies)
    assert sorted(each.body for each in scene.queue.peek("receipts", limit=1000)) == sorted(bodies)
    assert not scene.dead_letters()


def test_a_kill_inside_a_transaction_undoes_its_writes(scene):
    scene.give("gated_effect", "job")
    scene.manager()

    kill(scene.wait_for("start")[0].pid)

    scene.wait_for("start", 2)
    assert scene.effects() == []
    scene.open_gate()
    scene.wait_until_done("gated_effect")
    assert scene.effects() == ["job"]
