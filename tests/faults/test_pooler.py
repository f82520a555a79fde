"""PostgreSQL behind PgBouncer in transaction mode, with default settings all round."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import mq
from tests.faults.pgbouncer import PgBouncer
from tests.faults.scene import kill
from tests.support.servers import running

pytestmark = pytest.mark.databases("postgresql")


@pytest.fixture
def url(url):
    with running(PgBouncer(url)) as pooler:
        yield pooler.url


def test_processes_that_start_together_migrate_once(project, url):
    senders = [project.start("mq", "send", "--channel", "jobs", number) for number in range(3)]

    assert [sender.wait(60) for sender in senders] == [0] * 3, [sender.output() for sender in senders]
    with mq.connect(url, migrate=False) as queue:
        assert sorted(message.body for message in queue.peek()) == ["0", "1", "2"]


def test_a_manager_works_by_polling(scene, engine):
    manager = scene.manager("--workers", 2, "--threads", 2)
    scene.give("effect")
    bodies = [f"job {number}" for number in range(100)]

    with ThreadPoolExecutor(4) as senders:  # several at once, so that each meets many server connections
        list(senders.map(lambda body: scene.queue.send("effect", body), bodies[1:]))
    with engine.begin() as connection:
        scene.queue.send("effect", bodies[0], connection=connection)
    scene.wait_until_done("effect")
    scene.give("gated", "killed")
    kill(scene.wait_for("start", len(bodies) + 1)[-1].pid)
    scene.open_gate()
    scene.wait_until_done("gated")

    assert scene.effects() == sorted(bodies)
    assert "WARNING" not in manager.output() and "Traceback" not in manager.output()


def test_a_waiting_reader_is_served_and_no_session_state_reaches_other_clients(queue, engine):
    with ThreadPoolExecutor(1) as reader:
        waiting = reader.submit(queue.get, "jobs", wait=30)
        for _ in range(20):
            queue.send("other")
        queue.send("jobs", "wake up")
        assert waiting.result().body == "wake up"

    leftovers = """
        SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding')
        UNION ALL SELECT name FROM pg_prepared_statements UNION ALL SELECT pg_listening_channels()
    """
    with ExitStack() as stack:
        for _ in range(5):  # each open transaction keeps one more of the pooler's connections
            assert stack.enter_context(engine.connect()).exec_driver_sql(leftovers).all() == []
