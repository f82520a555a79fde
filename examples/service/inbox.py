"""A service that turns each file dropped into a folder into a message, and a handler for those."""

import logging
import threading
import time
from pathlib import Path

import mq

INBOX = Path(__file__).with_name("incoming")
TAKEN = INBOX / ".taken"
REFUSED = INBOX / "refused"

log = logging.getLogger(__name__)


class Inbox:
    def __init__(self):
        self.stopping = threading.Event()

    def run(self):
        """Runs in a process of its own. If it raises, the task manager logs why and starts it again."""
        TAKEN.mkdir(parents=True, exist_ok=True)
        for path in sorted(TAKEN.iterdir()):  # left by a crash
            send(path)
        while not self.stopping.wait(0.2):
            for path in sorted(INBOX.glob("*.txt")):
                if self.stopping.is_set():
                    return
                # Moving it first makes room for another file of the same name.
                send(path.rename(TAKEN / f"{time.time_ns()}.txt"))

    def stop(self):
        """Called on shutdown. It must make `run` return."""
        self.stopping.set()


def send(path):
    """Send, then delete: a crash between the two repeats a file, and never loses one."""
    try:
        mq.default_queue().send("files", path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, mq.BadInput) as error:
        REFUSED.mkdir(exist_ok=True)
        log.error("cannot send %s: %s", path.rename(REFUSED / path.name), error)
    else:
        path.unlink()


def count_words(message):
    print("words in the file:", len(message.body.split()))
