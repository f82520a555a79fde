import pytest

from tests.support.examples import Example
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def example(project, monkeypatch):
    return Example("service", project, monkeypatch)


def test_the_readme(example, folder):
    example.follow_readme()
    assert list(folder.glob("incoming/**/*.txt")) == []


def test_no_file_is_lost_to_a_crash_or_to_a_bad_neighbour(example, project, queue, folder):
    project.write("incoming/bad.txt", "").write_bytes(b"\xff")
    project.write("incoming/good.txt", "kept")
    queue.limit("files", 0)  # the send fails, which crashes the service with the file in hand
    manager = project.manager()
    manager.wait_for("QueueFull")
    queue.limit("files", None)
    assert queue.get("files", wait=30).body == "kept"
    wait_until(lambda: not list(folder.glob("incoming/.taken/*")))
    assert [path.read_bytes() for path in folder.glob("incoming/refused/*")] == [b"\xff"]
    assert not queue.is_waiting("files")
