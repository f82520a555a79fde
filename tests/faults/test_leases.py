"""Handlers that outlast their lease, and holders that freeze past it."""

import pytest

from tests.faults.scene import BRIEF_LEASE, LEASE, frozen


@pytest.mark.databases("sqlite")
def test_a_handler_that_outlasts_the_lease_runs_once(scene):
    scene.give("gated", "asleep")
    scene.manager("--workers", 2, "--lease", LEASE)
    scene.wait_for("start")
    scene.give("holding_the_gil", "busy")
    scene.wait_for("start", 2)

    scene.outlast(LEASE)

    assert not scene.queue.is_waiting("gated") and not scene.queue.is_waiting("holding_the_gil")
    scene.open_gate()
    scene.wait_until_done("gated", "holding_the_gil")
    assert scene.runs() == [("asleep", 1), ("busy", 1)]


@pytest.mark.databases("sqlite")
def test_a_transaction_that_outlasts_the_lease_commits(scene):
    """On SQLite it holds the one write lock, so that no lease can be renewed meanwhile."""
    scene.give("gated", "beside it")
    manager = scene.manager("--workers", 3, "--lease", LEASE)
    scene.wait_for("start")
    scene.give("gated_effect", "long")
    scene.wait_for("start", 2)

    manager.wait_for("waiting for the database")
    scene.until(lambda: not scene.queue.managers())  # it has been unable to write for a whole lease
    scene.open_gate("long")

    scene.until(scene.queue.managers)
    scene.open_gate()
    scene.wait_until_done("gated", "gated_effect")
    assert scene.runs() == [("beside it", 1), ("long", 1)]
    assert scene.effects() == ["long"]


def test_a_frozen_holder_cannot_settle_what_another_has_taken(scene, kind):
    refused = ["ack", "reject", "reschedule", "retry", "transaction"]
    if kind != "sqlite":  # there, nobody could take it while its transaction is open
        refused.append("open transaction")
    ways = sorted([*refused, "raise", "return"])
    scene.give("settling_late", *ways)
    manager = scene.manager("--threads", len(ways), "--lease", BRIEF_LEASE)
    worker = scene.wait_for("start", len(ways))[0].pid

    # A supervisor is always writing, and if frozen halfway would keep SQLite's lock. This worker is not.
    with frozen(worker) if kind == "sqlite" else frozen(worker, manager.pid):
        taken = [scene.queue.receive("settling_late", wait=30, lease="1h") for _ in ways]
        assert sorted(message.body for message in taken) == ways
        scene.open_gate()

    scene.wait_for("refused", len(refused))
    scene.give("quick", "afterwards")
    scene.wait_until_done("quick")
    manager.terminate()
    assert manager.wait(30) == 0
    assert scene.bodies("refused") == sorted(refused)
    assert scene.effects() == []
    assert [message.state for message in scene.queue.peek()] == ["running"] * len(ways)
    for message in taken:
        message.ack()
    assert scene.queue.peek() == []
