"""What one worker claims, in what order, and what it does when a call turns slow."""

from itertools import groupby

import pytest

import mq

on_sqlite = pytest.mark.databases("sqlite")

WARM_UP = [f"quick {number}" for number in range(300)]
"""Enough quick calls for the worker to claim many messages at a time."""


def set_up(scene):
    scene.project.write(
        "more_jobs.py",
        """
        import time
        from jobs import note

        def slow(message):
            note("start", message, held=len(message.queue.peek("slow", state="running")))
            time.sleep(0.06)

        def until_the_rest_expire(message):
            note("start", message)
            if message.body == "slow":
                time.sleep(max(0, message.expires_at.timestamp() - time.time()) + 0.01)

        def in_transaction(message):
            note("start", message)
            if message.body == "slow":
                time.sleep(0.25)
                with message.transaction():  # keeps the worker from recording what it gives back
                    time.sleep(0.6)
        """,
    )
    for channel in ("blocker", "ordered", "turns-slow", "few"):
        scene.subscribe(channel)
    for channel in ("flood", "stream"):
        scene.subscribe(channel, "jobs.briefly")
    scene.subscribe("slow", "more_jobs.slow")
    scene.subscribe("expiring", "more_jobs.until_the_rest_expire")
    scene.subscribe("transactions", "more_jobs.in_transaction")
    scene.project.manager()


def test_one_worker_keeps_the_order_of_a_backlog(served):
    blocker = served.hold("blocker")
    sent = []
    for part, sequence in enumerate([5, -1, 5, 0, -1]):
        consumer = "jobs.work" if part % 2 else None
        ids = served.queue.send_many("ordered", [""] * 100, sequence=sequence, consumer=consumer)
        sent += [(sequence, id) for id in ids]
    served.release(blocker.id)
    served.drain("ordered")
    assert [event.id for event in served.events("ordered")] == [id for _, id in sorted(sent)]


@on_sqlite
def test_order_survives_a_slow_call_that_settles_its_own_message(served):
    ids = served.queue.send_many("transactions", [*WARM_UP, "slow", *[""] * 2500])
    served.drain("transactions")
    assert [event.id for event in served.events("transactions")] == ids


def test_when_a_call_turns_slow_the_finished_are_acked_and_the_unstarted_given_back(served):
    behind = [f"behind {number}" for number in range(50)]
    ids = served.queue.send_many("turns-slow", [*WARM_UP, "hold", *behind])
    only_the_slow_one_is_held = [("hold", "running", 1)] + [(body, "waiting", 0) for body in behind]
    served.wait(lambda: served.states("turns-slow") == only_the_slow_one_is_held)
    served.release(ids[len(WARM_UP)])
    served.drain("turns-slow")
    assert [(event.id, event.attempt) for event in served.events("turns-slow")] == [(id, 1) for id in ids]


@on_sqlite
def test_a_slow_handler_is_given_one_message_at_a_time(served):
    served.queue.send_many("slow", [""] * 6)
    assert [event.held for event in served.wait_for("slow", 6)] == [1] * 6


@on_sqlite
def test_subscriptions_take_turns_however_long_their_backlogs(served):
    blocker = served.hold("blocker")
    served.queue.send_many("flood", [""] * 500)
    served.queue.send_many("stream", [""] * 20)
    served.queue.send("few")
    served.release(blocker.id)
    served.drain("stream")
    served.queue.purge("flood")
    channels = [event.channel for event in served.events() if event.channel in ("flood", "stream", "few")]
    turns = [channel for channel, _ in groupby(channels)]
    assert sorted(turns[:3]) == ["few", "flood", "stream"]
    assert turns[3:7] in (["flood", "stream"] * 2, ["stream", "flood"] * 2)


@on_sqlite
def test_a_message_that_expires_while_it_waits_in_a_claim_is_not_delivered(served):
    while "slow" not in served.bodies("expiring"):  # on a busy machine, they may expire before the claim
        served.queue.send_many("expiring", WARM_UP)
        served.drain("expiring")
        # Too soon for the worker to give them back as stale, so they expire in its hands.
        _, *late = served.queue.send_many("expiring", ["slow", "late", "late"], expires=0.25)
        served.drain("expiring")
    assert "late" not in served.bodies("expiring")
    letters = served.queue.peek(mq.INVALID, ids=late)
    assert [(letter.attempt, "expired" in letter.reason) for letter in letters] == [(0, True)] * 2
