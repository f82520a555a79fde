"""What reaches the manager's log, and in what form."""

import json
import os
import re
from datetime import datetime

import pytest

pytestmark = pytest.mark.databases("sqlite")

TALKER = r"""
    import logging, os, subprocess, sys, warnings
    from jobs import note, wait_for_release

    def talk(message):
        note("start", message)
        say = {
            "print": print,
            "unfinished line": lambda text: print(text, end=""),
            "stderr": lambda text: print(text, file=sys.stderr),
            "bytes": lambda text: sys.stdout.buffer.write(text.encode() + b" \xff\n"),
            "descriptor": lambda text: os.write(1, text.encode()),
            "subprocess": lambda text: subprocess.run(["echo", text]),
            "logging": logging.getLogger("shop").info,
            "warning": warnings.warn,
        }[message.type]
        say(message.body)
        wait_for_release(message.id)

    def echo(message):
        print(message.body)
        logging.warning("%s", message.body)
        raise ValueError(message.body)

    def count(message):
        for number in range(500):
            (print if number % 2 else logging.info)(f"count {number}")
"""
WAYS = ["print", "unfinished line", "stderr", "bytes", "descriptor", "subprocess", "logging", "warning"]
HOSTILE = "\x1b[2J\x07 100%s \u202e caf\xe9\n2030-01-01 00:00:00.000+00:00 ERROR   manager[1] forged"


def set_up(scene):
    scene.project.write("talker.py", TALKER)
    for name in ("talk", "echo", "count"):
        scene.subscribe(name, f"talker.{name}", attempts=1)
    scene.subscribe("quiet")
    scene.project.env.pop("PYTHONUNBUFFERED", None)
    scene.project.manager()


def test_the_start_names_the_database(served):
    assert served.queue.location in served.logs().splitlines()[0]


@pytest.mark.parametrize("way", WAYS)
def test_output_is_in_the_log_while_the_handler_still_runs(served, way):
    running = served.hold("talk", f"hold on, by {way}", type=way)
    served.wait_for_log(f"hold on, by {way}")
    assert re.search(rf"^\d{{4}}-.* worker\[{running.pid}\] .*hold on, by {way}", served.logs(), re.M)


def test_prints_and_records_keep_their_order(served):
    served.queue.send("count")
    served.wait_for_log("count 499")
    assert re.findall(r"count (\d+)", served.logs()) == [str(number) for number in range(500)]


def test_escapes_are_shown_as_text_and_no_record_can_be_forged(served):
    served.queue.send("echo", HOSTILE)
    served.wait_for_log("raise ValueError(message.body)")
    log = served.logs()
    assert log.count("\\x1b[2J\\x07 100%s \\u202e caf\xe9") == 4  # print, record, headline and traceback
    assert not re.search("[\x1b\x07\u202e]|^2030", log, re.M)


def test_success_is_silent_by_default(served):
    served.queue.send("quiet")
    served.drain("quiet")
    served.hold("talk", "hold, after the quiet one", type="print")
    served.wait_for_log("after the quiet one")
    assert "channel quiet" not in served.logs()


def test_json_is_one_object_a_line_and_verbose_adds_one_for_each_message(scene):
    scene.project.write("talker.py", TALKER)
    scene.subscribe("echo", "talker.echo", attempts=1)
    scene.subscribe("orders")
    (failed,), handled = scene.queue.send("echo", HOSTILE), scene.queue.send_many("orders", list("abc"))
    done = scene.run_until_empty("--log-format", "json", "-v")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.stderr == ""
    assert all(datetime.fromisoformat(record["time"]).tzinfo and record["pid"] for record in records)
    assert [record["id"] for record in records if record.get("channel") == "orders"] == handled
    assert [record["message"] for record in records if record["level"] == "WARNING"] == [HOSTILE]
    (failure,) = (record for record in records if record["level"] == "ERROR")
    assert (failure["channel"], failure["id"], failure["attempt"]) == ("echo", failed, 1)
    assert failure["traceback"].startswith("Traceback") and "in echo" in failure["traceback"]
    assert records[-1]["message"] == "stopped"


def test_failures_are_logged_whatever_the_application_does_to_logging(scene):
    settings = '{"version": 1, "root": {"level": "CRITICAL", "handlers": []}}'
    scene.project.write(
        "site_jobs.py", f"import logging.config\nfrom jobs import work\nlogging.config.dictConfig({settings})"
    )
    scene.subscribe("orders", "site_jobs.work", attempts=1)
    (id,) = scene.queue.send("orders", "fail")
    assert scene.run_until_empty().stdout.count(f"message {id} of channel orders") == 1


def test_a_reader_of_the_log_that_goes_away_disturbs_nothing(scene):
    """As `tee` does, in `taskmanager run | tee log`, on Ctrl-C."""
    scene.subscribe("orders")
    scene.queue.send("orders")
    read, write = os.pipe()
    os.close(read)
    done = scene.project.run("taskmanager", "run", "--workers", 1, "--until-empty", stdout=write)
    os.close(write)
    assert scene.queue.peek() == []
    assert "Traceback" not in done.stderr
