"""Reading the monitor's answers, and putting messages in the states that it shows."""

import json
from contextlib import contextmanager

import httpx

TOKEN = "open-sesame"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
AS_BROWSER = {"Accept": "text/html"}
PAGES = ("/", "/workers", "/messages", "/dead-letters", "/subscriptions", "/schedules")

HOSTILE = "<img src=x onerror=alert(1)>\"'&\x1b[31m\u202e"
HOSTILE_SHOWN = "<img src=x onerror=alert(1)>\"'&\\x1b[31m\\u202e"


def client_of(address, headers=BEARER):
    return httpx.Client(base_url=address, headers=headers, timeout=30, trust_env=False, verify=False)


def dead_letter(queue, channel, body="", reason="it broke", **options):
    (id,) = queue.send(channel, body, **options)
    queue.reject_all(ids=id, reason=reason)
    return id


def states(queue):
    return {message.id: message.state for message in queue.peek(limit=1000)}


@contextmanager
def events_at(client, path):
    """Yields an iterator over the data of a stream's events."""
    with client.stream("GET", path) as response:
        assert response.headers["content-type"].startswith("text/event-stream"), response.read()
        yield (json.loads(line.removeprefix("data:")) for line in response.iter_lines() if line.startswith("data:"))


def first(events, **wanted):
    return next(event for event in events if wanted.items() <= event.items())
