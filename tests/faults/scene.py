"""A project that runs the handlers of `jobs.py`, and what a test can see of them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import sqlalchemy as sa

from mq.sql.tables import messages
from tests.support.waiting import wait_until

LEASE = 3
"""For a lease that must hold. It is renewed every half second, so a busy machine cannot make it lapse."""

BRIEF_LEASE = 1.5
"""For a lease that the test waits out."""


class Scene:
    def __init__(self, project, queue, engine):
        self.project, self.queue = project, queue
        self._engine = engine
        self._managers = []
        shutil.copy(Path(__file__).with_name("jobs.py"), project.folder)
        self.sql(sa.text("CREATE TABLE effects (body VARCHAR(100))"))

    def give(self, handler, *bodies, **options):
        """Subscribe a handler to the channel of its own name, and send it these bodies."""
        self.queue.subscribe(handler, f"jobs.{handler}", check=False, **options)
        self.queue.send_many(handler, bodies)

    def manager(self, *options, url=None):
        self._managers.append(self.project.manager(*options, *(("--url", url) if url else ())))
        return self._managers[-1]

    def open_gate(self, body=None):
        self.project.write(f"gate-{body}" if body else "gate", "")

    def notes(self, event):
        lines = (line for line in self.project.lines("notes.jsonl") if line.endswith("}"))
        return [each for each in (SimpleNamespace(**json.loads(line)) for line in lines) if each.event == event]

    def bodies(self, event):
        return sorted(each.body for each in self.notes(event))

    def runs(self):
        """The body and attempt of each start of a handler."""
        return sorted((each.body, each.attempt) for each in self.notes("start"))

    def effects(self):
        return sorted(self.sql(sa.text("SELECT body FROM effects")))

    def sql(self, statement):
        with self._engine.begin() as connection:
            result = connection.execute(statement)
            return result.scalars().all() if result.returns_rows else None

    def logs(self):
        return "\n".join(manager.output() for manager in self._managers)

    def until(self, condition):
        return wait_until(condition, explain=lambda: f"{self.runs()[-20:]}\n{self.logs()[-8000:]}")

    def wait_for(self, event, count=1):
        self.until(lambda: len(self.notes(event)) >= count)
        return self.notes(event)

    def wait_until_done(self, *channels):
        """Wait until nothing is left on these channels. Not by `peek`, which would do the manager's upkeep for it."""
        left = sa.select(messages.c.id).where(messages.c.channel.in_(channels)).limit(1)
        self.until(lambda: not self.sql(left))

    def dead_letters(self):
        return {message.body: message for message in self.queue.peek("cbInvalid")}

    def outlast(self, lease):
        """Return once a lease that began just now has lapsed, and been taken back."""
        self.queue.send("canary")
        assert self.queue.receive("canary", lease=lease * 1.2)
        assert self.queue.get("canary", wait=30)

    def receive_in_background(self, channel):
        """Set a reader that has seen no outage going, and give it a head start. Returns its future."""
        reader = ThreadPoolExecutor(1)
        received = reader.submit(self.queue.receive, channel)
        reader.shutdown(wait=False)
        wait([received], timeout=0.2)
        return received


def kill(*pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()


@contextmanager
def frozen(*pids):
    processes = [psutil.Process(pid) for pid in pids]
    for process in processes:
        process.suspend()
    wait_until(lambda: all(process.status() == psutil.STATUS_STOPPED for process in processes))
    try:
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
