"""Procrastinate on psycopg 3."""

import procrastinate

from benchmarks.comparison.adapters import chunks, store_url
from benchmarks.harness.ledger import record

BULK_CHUNK = 3_000

app = procrastinate.App(connector=procrastinate.PsycopgConnector(conninfo=store_url()))


# A plain function would cost a hop to a thread for each job.
@app.task(name="handle")
async def handle(body):
    record(body)


def prepare():
    app.open()
    app.schema_manager.apply_schema()


def send_each(bodies):
    for body in bodies:
        handle.defer(body=body)


def send_bulk(bodies):
    for chunk in chunks(bodies, BULK_CHUNK):
        handle.batch_defer(*({"body": body} for body in chunk))


def unfinished():
    return sum(queue["jobs_count"] - queue["succeeded"] for queue in app.job_manager.list_queues())
