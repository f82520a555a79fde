"""Dramatiq on Redis."""

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from benchmarks.comparison.adapters import store_url
from benchmarks.harness.ledger import record

broker = RedisBroker(url=store_url())
dramatiq.set_broker(broker)


@dramatiq.actor
def handle(body):
    record(body)


def prepare():
    """Redis needs no schema."""


def send_each(bodies):
    for body in bodies:
        handle.send(body)


# Dramatiq has no bulk call: a `group` also enqueues one at a time.
send_bulk = send_each


def unfinished():
    return broker.do_qsize(handle.queue_name)
