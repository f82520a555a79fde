"""Huey on SQLite, with fsync, so that a send is as durable as cbmq's."""

from huey import SqliteHuey

from benchmarks.comparison.adapters import store_url
from benchmarks.harness.ledger import record

huey = SqliteHuey(filename=store_url().removeprefix("sqlite:///"), fsync=True, results=False)


@huey.task()
def handle(body):
    record(body)


def prepare():
    """Huey made its tables when it was built."""


def send_each(bodies):
    for body in bodies:
        handle(body)


def send_bulk(bodies):
    handle.map((body,) for body in bodies)


def unfinished():
    return huey.pending_count()
