"""Eight senders and eight workers on a nearly empty queue, where MySQL's locks are at their most quarrelsome."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import mq
from tests.support.waiting import wait_until

pytestmark = pytest.mark.databases("mysql")


def test_eight_senders_and_eight_workers_see_no_deadlock(scene, url):
    scene.give("quick", attempts=1)
    manager = scene.manager("--workers", 8)

    def send(sender):
        stored = []
        with mq.connect(url) as queue:
            for number in range(60):
                body = f"{sender}.{number}"
                # Racing for one key is what deadlocks most readily.
                keys = [{}, {"unique": "contested"}, {"deliver_after": 0.001}][number % 3]
                stored += [body] * len(queue.send("quick", body, **keys))
                queue.send("quick", "merged", coalesce="shared")
        return stored

    with ThreadPoolExecutor(8) as senders:
        sent = [body for stored in senders.map(send, range(8)) for body in stored]

    scene.wait_until_done("quick")
    assert [body for body in scene.bodies("start") if body != "merged"] == sorted(sent)
    assert not scene.dead_letters()
    assert "WARNING" not in manager.output() and "ERROR" not in manager.output(), manager.output()


def test_the_victim_of_a_deadlock_tries_again_unseen(queue, engine):
    """An ack locks its holder and then its message. A rival that takes them in the other order forces one."""
    queue.send("jobs")
    queue.send_many("ballast", ["x"] * 50)
    message = queue.receive("jobs")

    with engine.connect() as rival, ThreadPoolExecutor(1) as reader:
        rival.exec_driver_sql("UPDATE mq_messages SET sequence = 1")  # MySQL spares whoever has written more
        acked = reader.submit(message.ack)
        wait_until(lambda: is_holder_locked(engine))
        rival.exec_driver_sql("SELECT * FROM mq_holders FOR UPDATE")
        rival.rollback()
        acked.result()

    assert queue.peek("jobs") == []


def is_holder_locked(engine):
    with engine.connect() as connection:
        return not connection.execute(sa.text("SELECT id FROM mq_holders FOR UPDATE SKIP LOCKED")).all()
