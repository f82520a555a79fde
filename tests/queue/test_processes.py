"""Several real processes on one database: racing, forking, dying, and disagreeing about the time."""

import signal
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

import mq
from tests.queue.helpers import drain, sqlite_only, stats_of
from tests.support.databases import engine_for

# Forking spares each process its imports, and lets them all start at the same instant.
TOGETHER = """
import multiprocessing, os, sys
import mq

if "MQ_URL" in os.environ:
    mq.connect().close()

def note(text):
    with open("notes", "a") as file:
        print(text, file=file)

def together(*jobs):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(len(jobs))
    children = [context.Process(target=lambda job=job: (start.wait(), job())) for job in jobs]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert not any(child.exitcode for child in children)
"""


def run(project, script, **options):
    project.write("harness.py", TOGETHER)
    done = project.run("python", project.write("script.py", script), **options)
    assert done.stderr == ""
    return done


def test_eight_readers_each_get_different_messages(queue, project):
    ids = queue.send_many("orders", ["a"] * 240)
    script = """
        from harness import *
        def read():
            queue = mq.connect()
            while message := queue.get("orders"):
                note(message.id)
        together(*[read] * 8)
    """
    run(project, script)
    assert sorted(map(int, project.lines("notes"))) == ids


def test_senders_and_workers_on_a_nearly_empty_queue_see_no_lock_or_deadlock(queue, project, kind):
    each = 8 if kind == "mysql" else 4
    script = f"""
        from harness import *
        def send():
            queue = mq.connect()
            for number in range(30):
                body = f"{{os.getpid()}} {{number}}"
                queue.send("orders", body, unique=body if number % 2 else None, deliver_after=number % 3 / 1000)
                queue.trigger("sync", str(number % 2))
        def work():
            queue = mq.connect()
            for _ in range(30):
                with queue.receive("orders", wait=60) as message:
                    note(message.body)
                if run := queue.receive("sync"):
                    run.ack()
        together(*[send, work] * {each})
    """
    run(project, script)
    assert len(handled := project.lines("notes")) == len(set(handled)) == each * 30
    assert stats_of(queue, "orders") == mq.ChannelStats("orders", sent_total=each * 30, completed_total=each * 30)


def test_many_processes_first_touch_an_empty_database_together(blank_url, bare_project):
    script = f"""
        from harness import *
        import alembic.command, mq.sql.queue, psycopg, pymysql
        together(*[lambda: mq.connect({blank_url!r}).send("orders", "a")] * 8)
    """
    run(bare_project, script)
    with mq.connect(blank_url, migrate=False) as queue:
        assert drain(queue, "orders") == ["a"] * 8


def test_a_process_that_has_sent_may_fork_even_while_a_thread_uses_the_queue(queue, project):
    script = """
        import os, sys, threading, warnings
        import mq

        warnings.simplefilter("ignore", DeprecationWarning)

        def round_trips(name):
            for number in range(15):
                mq.default_queue().send(name, str(number))
                with mq.default_queue().receive(name) as message, message.transaction():
                    assert message.body == str(number)

        round_trips("parent")
        waiting = threading.Thread(target=lambda: print(mq.default_queue().get("finished", wait=60).body))
        waiting.start()
        for child in range(3):
            if not os.fork():
                round_trips(f"child {child}")
                sys.exit()  # with the finalizers that could close what the parent still uses
        round_trips("parent")
        assert [os.wait()[1] for _ in range(3)] == [0, 0, 0]
        round_trips("parent")
        mq.default_queue().send("finished", "all well")
    """
    assert run(project, script).stdout == "all well\n"
    assert [each.completed_total for each in queue.stats()] == [15, 15, 15, 1, 45]


def test_a_sender_that_dies_halfway_stores_no_copy(queue, project):
    for consumer in "ab":
        queue.subscribe("orders", consumer=consumer)
    script = """
        import os, mq
        mq.connect().send_many("orders", ["a"] * 5001, share="PS", progress=lambda *_: os.kill(os.getpid(), 9))
    """
    run(project, script, expect=-signal.SIGKILL)
    assert queue.peek() == []
    assert len(queue.send("orders", share="PS")) == 2


def test_a_publication_that_fails_at_its_last_copy_stores_none(blank_url, kind):
    refusals = {
        "sqlite": "CREATE TRIGGER no_c BEFORE INSERT ON mq_messages WHEN new.consumer = 'c' "
        "BEGIN SELECT RAISE(FAIL, 'no_c'); END",
        "postgresql": "ALTER TABLE mq_messages ADD CONSTRAINT no_c CHECK (consumer <> 'c')",
        "mysql": "ALTER TABLE mq_messages ADD CONSTRAINT no_c CHECK (consumer <> 'c')",
    }
    with mq.connect(blank_url) as queue:
        with engine_for(blank_url, poolclass=sa.NullPool).begin() as connection:
            connection.exec_driver_sql(refusals[kind])
        for consumer in "abc":
            queue.subscribe("orders", consumer=consumer)
        for key in (None, "key"):
            with pytest.raises(mq.DatabaseError, match="no_c"):
                queue.send("orders", share="PS", unique=key)
        assert queue.peek() == []


def test_a_host_whose_clock_and_zones_are_wrong_keeps_the_databases_time(queue, url, kind, project):
    session_zone = {
        "sqlite": {},
        "postgresql": {"options": "-c timezone=Pacific/Kiritimati"},
        "mysql": {"init_command": "SET time_zone = '+13:00'"},
    }
    url = sa.make_url(url).update_query_dict(session_zone[kind]).render_as_string(hide_password=False)
    queue.send("orders", "running")
    queue.receive("orders", lease="10m")
    queue.send("orders", "deferred", deliver_after="10m")
    queue.send("orders", "expiring", expires="10m")
    script = f"""
        import datetime, time

        real_time = time.time
        time.time = lambda: real_time() + 86400
        time.time_ns = lambda: int(time.time() * 1e9)

        class Tomorrow(datetime.datetime):
            __slots__ = ()

            @classmethod
            def now(cls, tz=None):
                return cls.fromtimestamp(time.time(), tz)

        datetime.datetime = Tomorrow
        import mq

        queue = mq.connect({url!r})
        queue.work_source().maintain()
        assert queue.receive("orders", lease="10m").body == "expiring"
        assert queue.get("orders") is None
        queue.send("orders", "from afar", deliver_after="10m")
        queue.schedule("report", "reports", every="10m")
    """
    run(project, script, env={**project.env, "TZ": "Pacific/Pago_Pago"})

    assert [each.state for each in queue.peek()] == ["running", "deferred", "running", "deferred"]
    for moment in (queue.peek()[-1].deliver_at, queue.schedules()[0].next_at):
        assert timedelta(minutes=8) < moment - datetime.now(UTC) < timedelta(minutes=11)


@sqlite_only
def test_the_message_of_a_reader_that_is_killed_comes_back(queue, project):
    queue.send("orders")
    script = """
        import os, mq
        with mq.connect().receive("orders", lease=0.2):
            os.kill(os.getpid(), 9)
    """
    run(project, script, expect=-signal.SIGKILL)
    assert queue.receive("orders", wait=30).attempt == 2
