"""`--until-empty`, `--channel`, `--threads` and `--max-memory`."""

import pytest

on_sqlite = pytest.mark.databases("sqlite")


def test_until_empty_runs_all_that_is_or_becomes_due_on_its_channels(scene):
    scene.project.write(
        "chain.py",
        """
        def pass_on(message):
            if message.json():
                message.queue.send("chain", json=message.json() - 1)
            else:
                message.queue.send("orders", "end of the chain")
        """,
    )
    scene.subscribe("chain", "chain.pass_on")
    scene.subscribe("orders", backoff="1h")
    scene.subscribe("paused")
    scene.subscribe("not-mine", "never.imported")
    scene.queue.subscribe("pulled", consumer="someone")
    scene.queue.pause("paused")
    scene.queue.send("chain", json=20)
    scene.queue.send("orders", "fail")
    scene.queue.send("orders", "tomorrow", deliver_after="1d")
    scene.queue.send("orders", "for another", consumer="another")
    for channel in ("paused", "not-mine", "pulled"):
        scene.queue.send(channel, channel)

    log = scene.run_until_empty(*(f"--channel={name}" for name in ("chain", "orders", "paused", "pulled"))).stdout
    assert scene.bodies() == ["fail", "end of the chain"]
    left = [(body, "waiting", 0) for body in ("for another", "paused", "not-mine", "pulled")]
    assert scene.states(None) == [("fail", "deferred", 1), ("tomorrow", "deferred", 0), *left]
    assert "never.imported" not in log
    assert scene.queue.managers() == [] and scene.project.processes() == []


@on_sqlite
def test_threads_run_side_by_side_and_until_empty_waits_for_them(scene):
    scene.subscribe("orders")
    ids = scene.queue.send_many("orders", ["hold"] * 4)
    manager = scene.project.manager("--threads", 3, "--until-empty")
    running = scene.wait_for("orders", 3)
    assert (len({each.pid for each in running}), len({each.thread for each in running})) == (1, 3)
    scene.wait(lambda: sorted(run.id for run in scene.queue.workers()[0].running) == ids[:3])
    assert scene.states("orders")[3] == ("hold", "waiting", 0)

    scene.release(*ids[1:])
    many = scene.queue.send_many("orders", [""] * 1000)
    scene.wait(lambda: scene.states("orders") == [("hold", "running", 1)])
    assert manager.poll() is None
    scene.release(ids[0])
    assert manager.wait(30) == 0
    assert sorted(event.id for event in scene.events("orders", "end")) == ids + many
    assert scene.most_at_once("orders") == 3


@on_sqlite
def test_max_memory_replaces_a_worker_between_messages(scene):
    scene.project.write(
        "leaky.py",
        """
        from jobs import note
        kept = []

        def leak(message):
            kept.append(b"x" * message.json() * 2**20)
            note("start", message)
        """,
    )
    scene.subscribe("orders", "leaky.leak", attempts=1)
    scene.queue.send_many("orders", ["0", "200", "0", "0"])
    log = scene.run_until_empty("--max-memory", "200MB").stdout
    before, big, after, last = scene.events("orders")
    assert before.pid == big.pid != after.pid == last.pid
    assert after.attempt == last.attempt == 1 and scene.queue.peek() == []
    assert "--max-memory" in log and "ERROR" not in log
