import json
import os
import signal
import subprocess
import sys
from dataclasses import fields

import pytest

import mq
from tests.support.terminal import on_terminal

on_sqlite = pytest.mark.databases("sqlite")

AWKWARD = ["a\r\nb\r\n", "😀 é", "\ufeffmarked", "trailing\n\n\n", "", "\x1b[31m\x7f\x9b\r", " [bold]x[/] "]
MORE_THAN_A_PIPE_HOLDS = "x" * 2_000_000


def assert_untouched(queue, body):
    (stored,) = queue.peek()
    assert (stored.body, stored.state, stored.attempt) == (body, "waiting", 0)


def start_unread(project, queue, *command):
    """Start a `get` whose output nobody reads yet, and wait until it is writing."""
    queue.send("c", MORE_THAN_A_PIPE_HOLDS)
    process = subprocess.Popen(command, env=project.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.peek(1)
    return process


def test_bodies_come_back_exactly(cli, queue):
    for body in AWKWARD:
        cli("send", "-c", "c", input=body.encode())
    assert [cli("get", "-c", "c").out for _ in AWKWARD] == AWKWARD
    assert cli("get", "-c", "c", expect=1) == ("", "")


@on_sqlite
def test_real_pipes_keep_every_byte_whatever_the_locale(project):
    data = "\ufeff".join(["", *AWKWARD, MORE_THAN_A_PIPE_HOLDS]).encode()
    env = {**project.env, "LC_ALL": "C", "PYTHONIOENCODING": "ascii", "PYTHONUNBUFFERED": "1"}
    project.run("mq", "send", "-c", "c", input=data, text=False, env=env)
    assert project.run("mq", "get", "-c", "c", text=False, env=env).stdout == data


@on_sqlite
def test_json_shows_what_was_delivered(cli, queue):
    (id,) = queue.send("c", "é\x1b", consumer="k", producer="p")
    cli("get", "-c", "c", "--consumer", "k", "--producer", "other", expect=1)
    message = cli("get", "-c", "c", "--consumer", "k", "--producer", "p", "--json").json()
    assert list(message) == [field.name for field in fields(mq.Message)]
    assert (message["id"], message["body"], message["attempt"]) == (id, "é\x1b", 1)
    assert queue.peek() == []


@on_sqlite
def test_wait_outlasts_a_delay(cli, queue):
    queue.send("c", "late", deliver_after=0.3)
    assert cli("get", "-c", "c", "--wait", "30s").out == "late"


@on_sqlite
def test_waiting_consumes_nothing(cli, queue):
    assert cli("waiting", "-c", "c", expect=1) == ("", "")
    queue.send("c", "x")
    assert cli("waiting", "-c", "c") == ("", "")
    assert_untouched(queue, "x")


@pytest.mark.parametrize("command", ["get", "waiting"])
def test_finding_nothing_says_why(cli, queue, command):
    for consumer in ("billing", "audit", "audit"):
        queue.send("c", "x", consumer=consumer)
    assert "other consumers (audit, billing)" in cli(command, "-c", "c", expect=1).err
    assert (
        "other consumers (billing)" in cli(command, "-c", "c", "--consumer", "audit", "--producer", "p", expect=1).err
    )
    queue.pause("c")
    assert "c is paused" in cli(command, "-c", "c", "--consumer", "audit", expect=1).err


def test_a_full_disk_leaves_the_message(project, queue):
    queue.send("c", "precious")
    with open("/dev/full", "w") as full:
        assert project.run("mq", "get", "-c", "c", stdout=full, expect=2).stderr == "mq: No space left on device\n"
    assert_untouched(queue, "precious")


@on_sqlite
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_quietly_leaves_the_message(project, queue, options):
    queue.send("c", "precious")
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as closed:
        assert project.run("mq", "get", "-c", "c", *options, stdout=closed, expect=2).stderr == ""
    assert_untouched(queue, "precious")


@on_sqlite
def test_no_standard_output_leaves_the_message(project, queue):
    queue.send("c", "precious")
    assert "standard output is closed" in project.run("sh", "-c", "mq get -c c >&-", expect=2).stderr
    assert_untouched(queue, "precious")


@on_sqlite
@pytest.mark.parametrize("ending", ["close", signal.SIGINT, signal.SIGTERM])
def test_stopping_halfway_leaves_the_message(project, queue, ending):
    with start_unread(project, queue, "mq", "get", "-c", "c") as process:
        process.stdout.close() if ending == "close" else process.send_signal(ending)
        assert (process.wait(30), process.stderr.read()) == (2 if ending == "close" else 130, b"")
    assert_untouched(queue, MORE_THAN_A_PIPE_HOLDS)


@on_sqlite
def test_a_slow_reader_keeps_the_lease(project, queue):
    with_short_lease = "import mq, mq.cli; mq.SqlMessageQueue.receive.__kwdefaults__['lease'] = 1; mq.cli.main()"
    with start_unread(project, queue, sys.executable, "-c", with_short_lease, "get", "-c", "c") as process:
        assert queue.get("c", wait=2.5) is None
        assert process.stdout.read().decode() == MORE_THAN_A_PIPE_HOLDS
        assert process.wait(30) == 0
    assert queue.peek() == []


@on_sqlite
def test_a_terminal_is_shown_control_characters_as_text(project, queue):
    for _ in range(2):
        queue.send("c", "one\x1b]0;title\x07\r\n\ttwo\x9b")
    with on_terminal(project, "mq", "get", "-c", "c") as terminal:
        assert terminal.finish() == "one\\x1b]0;title\\x07\\r\n\ttwo\\x9b\n"
    with on_terminal(project, "mq", "get", "-c", "c", "--json") as terminal:
        shown = terminal.finish()
    assert shown.replace("\n", "").isprintable()
    assert json.loads(shown)["body"].startswith("one\x1b")
