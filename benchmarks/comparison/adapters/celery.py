"""Celery on Redis, storing no results."""

from celery import Celery

from benchmarks.comparison.adapters import store_url
from benchmarks.harness.ledger import record

app = Celery(broker=store_url())
app.conf.task_ignore_result = True


@app.task(name="handle")
def handle(body):
    record(body)


def prepare():
    """Redis needs no schema."""


def send_each(bodies):
    with app.producer_or_acquire() as producer:
        for body in bodies:
            handle.apply_async((body,), producer=producer)


# A `group` also publishes one at a time, and `chunks` would pack many bodies into one message.
send_bulk = send_each


def unfinished():
    with app.connection_for_read() as connection:
        return connection.default_channel.queue_declare(app.conf.task_default_queue).message_count
