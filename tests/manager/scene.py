"""A project with the handlers of `jobs.py`, its queue, and what those handlers have noted."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import mq
from tests.support.waiting import wait_until


class Scene:
    def __init__(self, project, queue):
        self.project = project
        self.queue = queue
        shutil.copy(Path(__file__).with_name("jobs.py"), project.folder)

    def subscribe(self, channel, handler="jobs.work", **options):
        """Without importing the handler into the test's own process."""
        return self.queue.subscribe(channel, handler, check=False, **options)

    def events(self, channel=None, what="start"):
        """With `what=None`, of every kind."""
        path = self.project.folder / "events.jsonl"
        whole_lines = path.read_text().split("\n")[:-1] if path.exists() else []
        noted = (SimpleNamespace(**json.loads(line)) for line in whole_lines)
        return [each for each in noted if channel in (None, each.channel) and what in (None, each.what)]

    def bodies(self, channel=None, what="start"):
        return [event.body for event in self.events(channel, what)]

    def wait(self, condition):
        return wait_until(condition, explain=self.logs)

    def wait_for(self, channel=None, count=1, what="start"):
        self.wait(lambda: len(self.events(channel, what)) >= count)
        return self.events(channel, what)

    def hold(self, channel, body="hold", **options):
        """Send a message whose handler waits for `release`, and return the event of its start."""
        (id,) = self.queue.send(channel, body, **options)
        return self.wait(lambda: next((event for event in self.events(channel) if event.id == id), None))

    def release(self, *gates):
        for gate in gates:
            (self.project.folder / f"released-{gate}").touch()

    def drain(self, channel=None):
        self.wait(lambda: not self.queue.peek(channel, limit=1))

    def states(self, channel):
        return [(each.body, each.state, each.attempt) for each in self.queue.peek(channel, limit=10_000)]

    def dead_letters(self, channel, count=1):
        self.wait(lambda: len(self.queue.peek(mq.INVALID, original_channel=channel)) >= count)
        return self.queue.peek(mq.INVALID, original_channel=channel)

    def most_at_once(self, channel):
        running = most = 0
        for event in self.events(channel, None):
            running += 1 if event.what == "start" else -1
            most = max(most, running)
        return most

    def logs(self):
        """What every manager and command in the background has written."""
        paths = [*self.project.folder.glob("output-*.txt"), *self.project.folder.glob("*.log")]
        return "".join(path.read_text(errors="replace") for path in sorted(paths))

    def wait_for_log(self, text):
        self.wait(lambda: text in self.logs())

    def run_until_empty(self, *options, expect=0):
        return self.project.run("taskmanager", "run", "--workers", 1, "--until-empty", *options, expect=expect)
