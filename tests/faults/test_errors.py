"""Whatever a handler raises is an ordinary failure."""

import shutil

from tests.faults import awkward


def test_an_awkward_error_is_recorded_like_any_other(scene, folder):
    shutil.copy(awkward.__file__, folder)
    channels = "plain", "coroutine"
    manager = scene.manager()
    (worker,) = scene.queue.workers()
    for channel in channels:
        scene.queue.subscribe(channel, f"awkward.{channel}", attempts=2, backoff=0.01, check=False)
        scene.queue.send_many(channel, list(awkward.ERRORS))

    scene.wait_until_done(*channels)

    recorded = {
        (dead.original_channel, dead.body): (dead.attempt, dead.reason.split()[0].strip(":").rpartition(".")[2])
        for dead in scene.queue.peek("cbInvalid")
    }
    assert recorded == {
        (channel, body): (2, type(make()).__name__) for channel in channels for body, make in awkward.ERRORS.items()
    }
    assert [each.pid for each in scene.queue.workers()] == [worker.pid]
    manager.terminate()
    assert manager.wait(30) == 0
    log = manager.output()
    assert log.count(" failed on message ") == 2 * len(recorded)
    assert "\x1b" not in log and "\0" not in log and "Logging error" not in log
