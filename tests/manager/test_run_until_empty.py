"""`taskmanager.run_until_empty`, which applications call in their own tests."""

import importlib
import threading

import pytest

import mq
from taskmanager import run_until_empty

on_sqlite = pytest.mark.databases("sqlite")


def test_it_runs_what_is_due_in_the_calling_thread_and_counts_messages(scene, queue):
    scene.subscribe("orders")
    scene.subscribe("bulk", "jobs.batch", batch=2)
    queue.subscribe("pulled", consumer="someone")
    queue.send("orders", "second")
    queue.send("orders", "first", sequence=-1)
    queue.send("orders", "tomorrow", deliver_after="1d")
    queue.send("pulled", "not for a handler")
    queue.send_many("bulk", list("abc"))
    assert run_until_empty(queue) == 5
    assert scene.bodies("orders") == ["first", "second"]
    assert [event.bodies for event in scene.events("bulk")] == [["a", "b"], ["c"]]
    assert {event.thread for event in scene.events()} == {threading.get_ident()}
    assert scene.states(None) == [("tomorrow", "deferred", 0), ("not for a handler", "waiting", 0)]
    assert run_until_empty(queue) == 0


def test_it_settles_a_failure_and_then_raises_the_handlers_error(scene, queue):
    scene.subscribe("orders", attempts=2, backoff="1h")
    queue.send_many("orders", ["fail", "next"])
    with pytest.raises(RuntimeError, match="told to fail") as raised:
        run_until_empty(queue)
    assert raised.traceback[-1].name == "obey"
    assert scene.states(None) == [("fail", "deferred", 1), ("next", "waiting", 0)]
    assert run_until_empty(queue) == 1
    with pytest.raises(RuntimeError):
        run_until_empty(queue, deferred=True)
    assert queue.get(mq.INVALID).reason.startswith("RuntimeError: told to fail")


@pytest.mark.parametrize("channel", ["rescheduled", "own-key"])
def test_deferred_makes_things_due_once_so_a_polling_job_takes_one_beat(scene, queue, channel):
    scene.subscribe(channel, "jobs.poll")
    queue.send(channel, json=5, unique="poll", deliver_after="1h")
    assert [run_until_empty(queue, deferred=True) for _ in range(2)] == [1, 1]
    assert scene.states(None) == [("7", "deferred", 0)]


@on_sqlite
def test_what_handlers_send_to_the_default_queue_runs_too(scene, queue):
    scene.project.write(
        "shop.py",
        """
        import mq

        def plain(message):
            mq.default_queue().send("second", message.body + "!")

        async def awaited(message):
            await mq.default_queue().asend("third", message.body + "?")
        """,
    )
    scene.subscribe("third")
    scene.subscribe("second", "shop.awaited")
    scene.subscribe("first", "shop.plain")
    queue.send("first", "hi")
    assert run_until_empty(queue) == 3
    assert scene.bodies() == ["hi!?"]
    with pytest.raises(mq.Error, match="no database is set"):
        mq.default_queue()


@on_sqlite
def test_it_calls_the_applications_own_module_so_that_patches_apply(scene, queue, monkeypatch, folder):
    monkeypatch.syspath_prepend(folder)
    jobs, seen = importlib.import_module("jobs"), []
    monkeypatch.setattr(jobs, "obey", seen.append)
    queue.subscribe("by-object", jobs.work)
    queue.subscribe("by-path", "jobs.py:work")
    queue.send("by-object")
    queue.send("by-path")
    with mq.use(queue):
        assert run_until_empty() == 2
    assert sorted(message.channel for message in seen) == ["by-object", "by-path"]


@on_sqlite
@pytest.mark.parametrize(("body", "name"), [("plain", "ValueError"), ("false", "Problems")])
def test_it_raises_an_async_handlers_error(scene, queue, body, name):
    scene.subscribe("orders", "jobs.fail_later")
    queue.send("orders", body)
    with pytest.raises(Exception, match="after a wait") as raised:
        run_until_empty(queue)
    assert raised.typename == name


@on_sqlite
def test_a_handler_that_does_not_import_is_an_error_that_uses_no_attempt(scene, queue):
    scene.subscribe("orders", "absent.handle")
    assert run_until_empty(queue) == 0
    queue.send("orders")
    with pytest.raises(mq.Error, match="No module named 'absent'"):
        run_until_empty(queue)
    assert scene.states(None) == [("", "waiting", 0)]


@on_sqlite
def test_it_respects_pauses_and_expiry(scene, queue):
    for channel in ("paused", "stale", mq.INVALID):
        scene.subscribe(channel)
    queue.pause("paused")
    queue.send("paused", "kept")
    queue.send("stale", "too late", expires="2001-01-01T00:00Z")
    assert run_until_empty(queue) == 1
    assert [(event.channel, event.body) for event in scene.events()] == [(mq.INVALID, "too late")]
