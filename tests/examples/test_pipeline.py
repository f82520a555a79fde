import pytest

import mq
import taskmanager
from tests.support.examples import Example

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def example(project, monkeypatch):
    return Example("pipeline", project, monkeypatch)


def test_the_readme_accounts_for_every_order(example, queue):
    example.follow_readme()
    assert queue.peek() == []


@pytest.mark.parametrize("body", ["not JSON", "[]", '{"id": "7", "country": "ES"}'])
def test_a_malformed_order_is_rejected_at_once(example, queue, body):
    queue.subscribe("orders.raw", "pipeline.drop_tests")
    queue.send("orders.raw", body)
    taskmanager.run_until_empty(queue)
    assert [(message.channel, message.body) for message in queue.peek()] == [(mq.INVALID, body)]
