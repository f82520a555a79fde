"""`send_many`."""

import pytest

import mq
from tests.queue.helpers import drain, sqlite_only, stats_of


def test_ids_match_bodies_in_order_across_chunks(queue):
    reports = []
    bodies = [str(number) for number in range(5200)]
    ids = queue.send_many("orders", iter(bodies), progress=lambda *report: reports.append(report))
    assert [(each.id, each.body) for each in queue.peek(limit=6000)] == list(zip(ids, bodies, strict=True))
    assert len(reports) > 1 and reports[-1] == (5200, 5200)


def test_it_takes_the_options_of_send(queue):
    options = {"producer": "web", "consumer": "depot", "type": "Order", "user": "7", "sequence": 2**40}
    queue.send_many("orders", ("a", "📦"), deliver_after=60, expires=60, **options)
    for message in (stored := queue.peek()):
        assert {name: getattr(message, name) for name in options} == options
        assert (message.state, message.length, (message.expires_at - message.sent_at).seconds) == ("deferred", 1, 120)
    assert len(stored) == 2


def test_each_subscriber_gets_every_body_in_order(queue):
    for consumer in "abc":
        queue.subscribe("orders", consumer=consumer)
    assert len(set(queue.send_many("orders", ["3", "1", "2"], share="PS"))) == 9
    assert [drain(queue, "orders", consumer) for consumer in "abc"] == [["3", "1", "2"]] * 3


def test_more_than_fits_in_memory_comes_back_whole(queue):
    bodies = [f"{number}é\r\n" + "x" * 1_000_000 for number in range(10)]
    queue.send_many("orders", iter(bodies))
    same = drain(queue, "orders") == bodies
    assert same


def test_an_error_halfway_stores_nothing(queue):
    def interrupt(stored, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        queue.send_many("orders", ["a"] * 5200, progress=interrupt)
    with pytest.raises(ZeroDivisionError):
        queue.send_many("orders", (str(1 / number) for number in range(5200, -1, -1)))
    with pytest.raises(mq.BadInput, match=r"message 5201: .*NUL"):
        queue.send_many("orders", ["a"] * 5200 + ["\0"])
    assert queue.peek() == []


@sqlite_only
def test_the_iterable_may_itself_use_the_queue(queue):
    queue.send_many("inbox", ["a", "b"])
    queue.send_many("orders", (message.body for message in iter(lambda: queue.get("inbox"), None)))
    assert stats_of(queue, "orders").waiting == 2


@sqlite_only
def test_what_is_not_a_list_of_bodies_is_refused(queue):
    assert queue.send_many("orders", []) == []
    for bodies in ("text", b"bytes", {"a": "b"}, None, [1], [None]):
        with pytest.raises(mq.BadInput):
            queue.send_many("orders", bodies)
    for option in ("unique", "coalesce", "json"):
        with pytest.raises(mq.BadInput, match=option):
            queue.send_many("orders", ["a"], **{option: "key"})
    assert queue.peek() == []
