"""`message.transaction()`: a handler's writes and its ack commit together, or neither does."""

import asyncio
from contextlib import suppress

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import mq
from tests.queue.helpers import PAST_A_LEASE, drain, servers_only, stats_of


@pytest.fixture
def message(queue):
    queue.send("orders", "hello", unique="key")
    return queue.receive("orders")


def states(queue):
    return [each.state for each in queue.peek()]


def test_leaving_the_block_commits_the_writes_and_the_ack(queue, message, orders):
    with message:
        with message.transaction() as connection:
            orders.add(connection, 1)
            assert (orders.ids(), states(queue)) == ([], ["running"])
        assert (orders.ids(), states(queue)) == ([1], [])
    assert stats_of(queue, "orders").completed_total == 1


def test_an_error_undoes_all_of_it_and_the_block_may_be_tried_again(queue, message, orders):
    with pytest.raises(sa.exc.IntegrityError), message.transaction() as connection:
        orders.add(connection, 1)
        queue.send("onward")
        message.ack()
        orders.add(connection, 1)
    assert (orders.ids(), states(queue)) == ([], ["running"])

    with message.transaction() as connection:
        orders.add(connection, 2)
    assert (orders.ids(), states(queue)) == ([2], [])


def test_an_error_after_the_block_does_not_run_it_again(queue, message, orders):
    with pytest.raises(RuntimeError), message:
        with message.transaction() as connection:
            orders.add(connection, 1)
        raise RuntimeError
    assert (orders.ids(), states(queue)) == ([1], [])


@pytest.mark.parametrize(
    ("settle", "state"),
    [
        (lambda message: message.reject("bad"), "invalid"),
        (lambda message: message.retry("1h"), "deferred"),
        (lambda message: message.reschedule("1h"), "deferred"),
        (lambda message: message.queue.send("orders", unique="key"), "waiting"),
    ],
    ids=["reject", "retry", "reschedule", "own key"],
)
def test_settling_within_the_block_takes_the_place_of_the_ack(queue, message, orders, settle, state):
    with message.transaction() as connection:
        orders.add(connection, 1)
        settle(message)
        assert states(queue) == ["running"]
    assert (orders.ids(), states(queue)) == ([1], [state])


def test_sends_within_the_block_join_it(queue, url, message):
    with mq.connect(url) as same_database, message.transaction() as connection:
        message.queue.send("onward", "plain")
        queue.send("onward", "named", connection=connection)
        queue.send_many("onward", ["bulk", "bulk"])
        same_database.send("onward", "another object")
        asyncio.run(queue.asend("onward", "awaited"))
        queue.trigger("onward", "trigger")
        assert not queue.is_waiting("onward")
    assert drain(queue, "onward") == ["plain", "named", "bulk", "bulk", "another object", "awaited", "trigger"]


def test_a_send_to_another_database_does_not_join_it(message, tmp_path):
    with mq.connect(tmp_path / "other.db") as other, message.transaction():
        other.send("onward", "at once")
        assert drain(other, "onward") == ["at once"]


def test_an_orm_session_and_savepoints_work_within_the_block(queue, message, orders):
    with message.transaction() as connection:
        with Session(connection) as session, session.begin():
            orders.add(session, 1)
        with suppress(sa.exc.IntegrityError), connection.begin_nested():
            orders.add(connection, 2)
            orders.add(connection, 1)
        assert orders.ids() == []
    assert (orders.ids(), states(queue)) == ([1], [])


@pytest.mark.parametrize("end", ["commit", "rollback"])
def test_ending_the_transaction_by_hand_is_refused(queue, message, orders, end):
    with pytest.raises(mq.BadInput, match=r"message\.transaction"), message.transaction() as connection:
        orders.add(connection, 1)
        with suppress(mq.BadInput):
            getattr(connection, end)()
    assert (orders.ids(), states(queue)) == ([], ["running"])


@pytest.mark.databases("postgresql")
def test_a_swallowed_error_that_aborted_the_transaction_does_not_ack(queue, message, orders):
    with pytest.raises(mq.Error), message.transaction() as connection:
        orders.add(connection, 1)
        with suppress(sa.exc.IntegrityError):
            orders.add(connection, 1)
    assert (orders.ids(), states(queue)) == ([], ["running"])


@servers_only
def test_a_lease_lost_within_the_block_commits_nothing(queue, message, orders, pass_time):
    with pytest.raises(mq.LeaseLost), message.transaction() as connection:
        orders.add(connection, 1)
        pass_time(PAST_A_LEASE)
        queue.send("onward")
        successor = queue.receive("orders")
    with successor.transaction() as connection:
        orders.add(connection, 2)
    assert (orders.ids(), states(queue)) == ([2], [])


def test_it_is_a_real_transaction_on_an_engine_that_autocommits(engine, orders):
    with mq.connect(engine.execution_options(isolation_level="AUTOCOMMIT")) as queue:
        queue.send("orders")
        with pytest.raises(RuntimeError), queue.receive("orders").transaction() as connection:
            orders.add(connection, 1)
            raise RuntimeError
    assert orders.ids() == []


def test_another_message_cannot_be_settled_within_the_block(queue, message):
    queue.send("orders", "other")
    other = queue.receive("orders")
    with message.transaction(), pytest.raises(mq.BadInput, match="after the transaction"):
        other.ack()
    other.ack()
    assert queue.peek() == []
