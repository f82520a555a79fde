"""A job that polls a feed for ever, on weekdays. Its cursor is the body of its own message."""

from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

FEED = Path(__file__).with_name("feed.txt")
OFFICE = ZoneInfo("Europe/Madrid")
INTERVAL = timedelta(minutes=5)
PAGE = 100


def poll(message):
    changes, cursor = fetch_changes(since=message.json())
    # The changes and the new cursor commit together, so a crash neither skips nor repeats a change.
    with message.transaction():
        message.queue.send_many("changes", changes)
        message.reschedule(0 if len(changes) == PAGE else next_poll(datetime.now(UTC)), json=cursor)


def next_poll(now):
    """One interval on, or the start of Monday if that falls on a weekend at the office."""
    due = (now + INTERVAL).astimezone(OFFICE)
    if due.weekday() < 5:
        return due
    return datetime.combine(due.date() + timedelta(days=7 - due.weekday()), time(), OFFICE)


def fetch_changes(since):
    """A stand-in for another system's API: a page of a file's finished lines, and the cursor after them."""
    page = FEED.read_text(encoding="utf-8-sig").split("\n")[:-1][since : since + PAGE]
    return page, since + len(page)
