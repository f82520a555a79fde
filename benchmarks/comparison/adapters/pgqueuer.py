"""PgQueuer on asyncpg and uvloop. Run as a program, with an optional batch size, it is a worker."""

import asyncio
import sys
from functools import cache

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Job, PgQueuer, Queries

from benchmarks.comparison.adapters import chunks, store_url
from benchmarks.harness.ledger import record

ENTRYPOINT = "bench"
BULK_CHUNK = 5_000

run = asyncio.Runner(loop_factory=uvloop.new_event_loop).run


async def work(**options):
    queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(store_url()))

    @queuer.entrypoint(ENTRYPOINT)
    async def handle(job: Job) -> None:
        record(job.payload)

    await queuer.run(**options)


@cache
def queries() -> Queries:
    return Queries(AsyncpgDriver(run(asyncpg.connect(store_url()))))


def prepare():
    run(queries().install())


def send_each(bodies):
    async def send(enqueue):
        for body in bodies:
            await enqueue(ENTRYPOINT, body.encode())

    run(send(queries().enqueue))


def send_bulk(bodies):
    for chunk in chunks(bodies, BULK_CHUNK):
        payloads = [body.encode() for body in chunk]
        run(queries().enqueue([ENTRYPOINT] * len(chunk), payloads, [0] * len(chunk)))


def unfinished():
    return sum(row.count for row in run(queries().queue_size()))


if __name__ == "__main__":
    run(work(batch_size=int(sys.argv[1])) if sys.argv[1:] else work())
