import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import mq
from taskmanager.trigger import Trigger
from tests.support.waiting import wait_until


class Gated:
    """Work that does not end until the gate opens."""

    def __init__(self):
        self.gate = threading.Event()
        self.started = self.ended = 0

    def __call__(self):
        self.started += 1
        self.gate.wait(30)
        self.ended += 1


@pytest.fixture
def work():
    work = Gated()
    yield work
    work.gate.set()


@pytest.fixture
def busy(work):
    """A trigger whose first run is under way."""
    trigger = Trigger(work)
    trigger()
    wait_until(lambda: work.started)
    return trigger


def test_calls_during_a_run_do_not_wait_and_add_up_to_one_more(busy, work):
    for _ in range(100):
        busy()
    assert (work.started, work.ended) == (1, 0)
    work.gate.set()
    busy.shutdown()
    assert work.ended == 2


def test_shutdown_now_drops_the_pending_run_and_does_not_wait(busy, work):
    busy()
    busy.shutdown_now()
    assert work.ended == 0
    work.gate.set()
    busy.shutdown()
    assert (work.started, work.ended) == (1, 1)


def test_a_call_after_shutdown_is_refused(work):
    trigger = Trigger(work)
    trigger.shutdown()
    with pytest.raises(mq.Error, match="shut down"):
        trigger()
    assert work.started == 0


def test_runs_never_overlap_and_the_last_one_sees_the_last_change():
    changes, seen, overlaps, alone = [], [], [], threading.Lock()

    def sync():
        if not alone.acquire(blocking=False):
            overlaps.append(True)
            return
        seen.append(len(changes))
        threading.Event().wait(0.0001)  # lets the callers in
        alone.release()

    def change(number):
        changes.append(number)
        trigger()

    trigger = Trigger(sync)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, range(5000)))
    trigger.shutdown()
    assert (seen[-1], overlaps) == (5000, [])


@pytest.mark.parametrize("error", [ValueError("no luck"), SystemExit("no luck")])
def test_an_error_is_logged_and_ends_nothing(caplog, error):
    def fail():
        raise error

    trigger = Trigger(fail)
    trigger()
    wait_until(lambda: caplog.records)
    trigger()
    trigger.shutdown()
    assert [record.exc_info[1] for record in caplog.records] == [error, error]
    assert "fail failed" in caplog.text


def test_an_async_function_is_awaited():
    runs = []

    async def sync(name):
        await asyncio.sleep(0)
        runs.append(name)

    trigger = Trigger(partial(sync, "crm"))
    trigger()
    trigger.shutdown()
    assert runs == ["crm"]


def test_the_function_may_call_its_own_trigger_and_shut_it_down(caplog):
    runs = []

    def again():
        runs.append(True)
        if len(runs) == 3:
            trigger.shutdown()
        trigger()

    trigger = Trigger(again)
    trigger()
    wait_until(lambda: len(runs) == 3)
    trigger.shutdown()
    assert (len(runs), caplog.records) == (3, [])


@pytest.mark.parametrize("function", [None, lambda message: None, lambda: (yield)])
def test_what_cannot_be_run_is_refused(function):
    with pytest.raises(mq.BadInput, match="function"):
        Trigger(function)


def test_exit_finishes_the_pending_run_even_of_a_function_that_triggers_itself(bare_project):
    script = """
        import threading
        from taskmanager.trigger import Trigger

        started = threading.Event()

        def sync():
            started.set()
            threading.main_thread().join()
            print("run")
            trigger()

        trigger = Trigger(sync)
        trigger()
        started.wait()
        trigger()
    """
    done = bare_project.run(sys.executable, bare_project.write("app.py", script))
    assert (done.stdout.split(), done.stderr) == (["run", "run"], "")


def test_a_child_forked_during_a_run_has_runs_of_its_own(bare_project):
    script = """
        import os, threading
        from taskmanager.trigger import Trigger

        parent, started, gate = os.getpid(), threading.Event(), threading.Event()

        def sync():
            if os.getpid() == parent:
                started.set()
                gate.wait()
            print("parent" if os.getpid() == parent else "child", flush=True)

        trigger = Trigger(sync)
        trigger()
        started.wait()
        trigger()
        if os.fork():
            os.wait()
            gate.set()
        else:
            trigger()
        trigger.shutdown()
    """
    done = bare_project.run(sys.executable, bare_project.write("app.py", script))
    assert done.stdout.split() == ["child", "parent", "parent"]
