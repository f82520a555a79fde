from datetime import datetime

import pytest

import taskmanager
from tests.support.examples import Example

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def example(project, monkeypatch):
    return Example("poller", project, monkeypatch)


def test_the_readme_and_a_second_boot_keep_the_cursor(example, queue):
    example.follow_readme()
    assert queue.send("poll", json=0, unique="poll") == []
    assert [message.json() for message in queue.peek("poll")] == [2]


def test_each_finished_line_is_sent_once_across_pages_beats_and_an_outage(example, queue, folder):
    lines = [f"change {number}" for number in range(250)]
    feed = example.project.write("feed.txt", "\n".join(lines) + "\nhalf")
    queue.subscribe("poll", "poller.poll", attempts=1)
    queue.send("poll", json=0, unique="poll")
    assert taskmanager.run_until_empty(queue) == 3

    away = feed.rename(folder / "away")
    with pytest.raises(FileNotFoundError):
        taskmanager.run_until_empty(queue, deferred=True)
    feed.write_text(away.read_text() + " written\n")
    taskmanager.run_until_empty(queue, deferred=True)
    assert [message.body for message in queue.peek("changes", limit=1000)] == [*lines, "half written"]


@pytest.mark.parametrize(
    ("now", "due"),
    [
        ("2030-03-29T23:50+01:00", "2030-03-29T23:55+01:00"),
        ("2030-03-29T23:57+01:00", "2030-04-01T00:00+02:00"),  # the clocks change that weekend
        ("2030-03-31T12:00+02:00", "2030-04-01T00:00+02:00"),
        ("2030-03-31T22:00Z", "2030-04-01T00:05+02:00"),  # already Monday at the office
    ],
)
def test_weekends_are_skipped(example, now, due):
    assert example.module("poller").next_poll(datetime.fromisoformat(now)) == datetime.fromisoformat(due)
