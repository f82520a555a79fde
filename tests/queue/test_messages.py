"""What a message carries, and the order that messages come in."""

import dataclasses
import enum
import json
from datetime import UTC, datetime, timedelta

import pytest

import mq
from tests.queue.helpers import drain, sqlite_only

AWKWARD_BODIES = [
    "",
    " ",
    "one\r\ntwo\r\n",
    "trailing\n\n\n",
    "\ufeffleading mark",
    "emoji 📦👩‍👩‍👧 and ñ, 漢字, e\u0301",
    "'; DROP TABLE mq_messages; --",
    '%s %(body)s :body ? $1 %% {} "quoted"',
    "back\\slash \\u0000 \\0 \\",
    "\x01\x1a\x1b[31m\x7f\u2028\uffff",
    "007",
    "1e5",
    "null",
]


def test_the_abstract_queue_has_exactly_six_methods():
    assert mq.MessageQueue.__abstractmethods__ == {"send", "get", "is_waiting", "reject", "subscribe", "unsubscribe"}
    assert issubclass(mq.SqlMessageQueue, mq.MessageQueue)


def test_every_field_comes_back(queue):
    names = {"producer": "web", "consumer": "depot", "type": "Order", "user": "7"}
    (id,) = queue.send("orders", "hello", sequence=-3, expires=90, **names)

    message = queue.get("orders", "depot")

    assert message.sent_at.utcoffset() == timedelta(0)
    assert abs(message.sent_at - datetime.now(UTC)) < timedelta(minutes=1)
    assert message == mq.Message(
        id,
        "orders",
        "hello",
        sequence=-3,
        sent_at=message.sent_at,
        deliver_at=message.sent_at,
        expires_at=message.sent_at + timedelta(seconds=90),
        attempt=1,
        **names,
    )


def test_what_was_not_given_is_none(queue):
    queue.send("orders")
    message = queue.get("orders")
    assert (message.body, message.share, message.sequence, message.invalid) == ("", "1:M", 0, False)
    for name in ("producer", "consumer", "type", "user", "expires_at", "reason", "original_channel"):
        assert getattr(message, name) is None


def test_get_removes_and_is_waiting_does_not(queue):
    assert not queue.is_waiting("orders")
    queue.send("orders", "a")
    assert queue.is_waiting("orders") is queue.is_waiting("orders") is True
    assert drain(queue, "orders") == ["a"]
    assert queue.is_waiting("orders") is False


def test_bodies_come_back_exactly_by_every_route(queue):
    for consumer in "ab":
        queue.subscribe("published", consumer=consumer)
    for body in AWKWARD_BODIES:
        queue.send("single", body)
        queue.send("published", body, share="PS")
    queue.send_many("bulk", AWKWARD_BODIES)

    assert [message.body for message in queue.peek("bulk")] == AWKWARD_BODIES
    assert [queue.receive("single").body for _ in AWKWARD_BODIES] == AWKWARD_BODIES
    assert drain(queue, "bulk") == drain(queue, "published", "a") == AWKWARD_BODIES


def test_awkward_names_stay_text(queue):
    for name in filter(None, AWKWARD_BODIES):
        queue.subscribe(name, consumer=name, producer=name)
        queue.send(name, share="PS", producer=name, type=name, user=name, unique=name)
        message = queue.get(name, name, name)
        assert {message.channel, message.consumer, message.producer, message.type, message.user} == {name}


@sqlite_only
@pytest.mark.parametrize("value", [None, 0, False, "", "\0", [], {"id": 7, "name": "📦"}])
def test_json_round_trips(queue, value):
    queue.send("orders", json=value)
    assert queue.get("orders").json() == value


def test_json_of_other_text_names_the_message():
    with pytest.raises(mq.Error, match="message 7 is not JSON"):
        mq.Message(7, "orders", "plain").json()
    assert mq.Message(7, "orders", '\ufeff{"a": 1}\r\n').json() == {"a": 1}


@sqlite_only
def test_messages_and_deliveries_are_immutable_data(queue):
    queue.send_many("orders", ["a", "b"])
    for message in (queue.get("orders"), queue.receive("orders")):
        with pytest.raises(dataclasses.FrozenInstanceError):
            message.body = "changed"
        assert json.loads(json.dumps(message.as_dict()))["sent_at"] == message.sent_at.isoformat()


def test_members_of_enums_count_as_their_values(queue):
    Channel = enum.Enum("Channel", {"ORDERS": "orders"}, type=str)
    Priority = enum.IntEnum("Priority", {"HIGH": -1})
    queue.send(Channel.ORDERS, Channel.ORDERS, sequence=Priority.HIGH)
    message = queue.get("orders")
    assert (message.body, message.sequence) == ("orders", -1)


def test_an_id_is_never_used_again(queue):
    ids = []
    for _ in range(3):
        ids += queue.send("orders")
        queue.get("orders")
    assert ids == sorted(set(ids))


@pytest.mark.parametrize("read", ["get", "receive"])
def test_order_is_by_sequence_and_then_by_sending_across_lanes(queue, read):
    sends = [(5, None), (0, "me"), (0, None), (2**63 - 1, "me"), (-(2**63) + 1, None), (0, "me"), (5, "me"), (0, None)]
    sent = [(sequence, *queue.send("orders", sequence=sequence, consumer=consumer)) for sequence, consumer in sends]
    taken = [getattr(queue, read)("orders", "me") for _ in sends]
    assert [(message.sequence, message.id) for message in taken] == sorted(sent)


def test_a_message_that_comes_due_takes_its_place_in_the_order(queue, pass_time):
    queue.send("orders", "first", deliver_after=60)
    queue.send("orders", "second")
    queue.send("orders", "urgent", sequence=-1, deliver_after=90)
    pass_time(100)
    assert drain(queue, "orders") == ["urgent", "first", "second"]


def test_order_holds_when_thousands_come_due_at_once(queue, pass_time):
    queue.send_many("orders", ["ordinary"] * 2100, deliver_after=60)
    queue.send("orders", "urgent", sequence=-1, deliver_after=90)
    pass_time(100)
    assert queue.get("orders").body == "urgent"
