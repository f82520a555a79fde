"""`progress`, `status` and `watch`."""

import pytest

import mq
from mq.sql.source import SqlWorkSource
from tests.queue.helpers import HOUR, PAST_A_LEASE, fail, sqlite_only
from tests.support.waiting import wait_until


def test_status_follows_a_message_through_its_states(queue, pass_time):
    (id,) = queue.send("edits", deliver_after=60)
    assert queue.status(id) == mq.Status(id, "deferred")
    pass_time(60)
    assert queue.status(id).state == "waiting"
    queue.receive("edits")
    assert queue.status(id).state == "running"
    pass_time(PAST_A_LEASE)
    assert queue.status(id).state == "waiting"
    fail(queue.receive("edits"))
    assert "boom" in queue.status(id).reason
    queue.reject_all("edits", reason="bad")
    assert queue.status(id) == mq.Status(id, "invalid", reason="bad")
    assert queue.status(id + 1) is None and list(queue.watch(id + 1)) == []


def test_progress_shows_while_the_job_runs_and_is_kept_a_day(queue, pass_time):
    reporting, silent = queue.send_many("edits", ["a", "b"])
    with queue.receive("edits") as message:
        message.progress(1, 1000, "starting 📦")
        wait_until(lambda: queue.status(reporting) == mq.Status(reporting, "running", 1, 1000, "starting 📦"))
        message.progress(2.5)
        wait_until(lambda: queue.status(reporting) == mq.Status(reporting, "running", 2.5, 1000))
        message.progress(1000, note="all done")
    queue.receive("edits").ack()

    pass_time(23 * HOUR)
    queue.work_source().maintain()
    assert queue.status(reporting) == mq.Status(reporting, "done", 1000, 1000, "all done")
    assert queue.status(silent) is None
    pass_time(2 * HOUR)
    queue.work_source().maintain()
    assert queue.status(reporting) is None


def test_the_last_progress_is_kept_however_the_job_ends(queue):
    committed, rejected = queue.send_many("edits", ["a", "b"])
    with queue.receive("edits") as message, message.transaction():
        message.progress(5, 10, "a\0b\ud800")
    with queue.receive("edits") as message:
        message.progress(3, 10)
        message.reject("bad")
    queue.purge(mq.INVALID)
    assert [(each.state, each.done) for each in queue.watch(committed)] == [("done", 5)]
    assert list(queue.watch(rejected)) == [mq.Status(rejected, "invalid", 3, 10, reason="bad")]


@sqlite_only
def test_progress_in_a_tight_loop_writes_seldom(queue, monkeypatch):
    writes = []
    monkeypatch.setattr(SqlWorkSource, "report_progress", lambda *arguments: writes.append(arguments))
    (id,) = queue.send("edits")
    with queue.receive("edits") as message:
        for done in range(1, 20_001):
            message.progress(done, 20_000)
        wait_until(lambda: writes)
    assert len(writes) < 200 and queue.status(id).done == 20_000


@sqlite_only
def test_bad_progress_is_refused(queue):
    queue.send("edits")
    message = queue.receive("edits")
    for arguments in (("1",), (None,), (-1,), (float("nan"),), (1, float("inf")), (1, 2, None)):
        with pytest.raises(mq.BadInput):
            message.progress(*arguments)


def test_a_holder_that_lost_its_lease_leaves_no_progress(queue, pass_time):
    (id,) = queue.send("edits")
    stale = queue.receive("edits")
    pass_time(PAST_A_LEASE)
    queue.receive("edits")
    stale.progress(9, 10)
    with pytest.raises(mq.LeaseLost):
        stale.ack()
    assert queue.status(id) == mq.Status(id, "running", reason=queue.peek()[0].reason)


@pytest.mark.parametrize("end", ["done", "invalid", "removed"])
def test_watch_yields_each_change_until_the_end_even_with_no_progress(queue, end):
    (id,) = queue.send("edits")
    changes = queue.watch(id)
    assert next(changes).state == "waiting"
    message = queue.receive("edits")
    assert next(changes).state == "running"
    {"done": message.ack, "invalid": message.reject, "removed": message.retry}[end]()
    queue.purge("edits")
    assert [(each.state, each.finished) for each in changes] == [(end, True)]


@sqlite_only
def test_a_watch_begins_when_it_is_asked_for(queue):
    (id,) = queue.send("edits")
    changes = queue.watch(id)
    queue.receive("edits").ack()
    assert [each.state for each in changes][-1:] == ["done"]
