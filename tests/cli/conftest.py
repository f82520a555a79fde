import io
import json
import sys
from typing import NamedTuple

import pytest

import mq
from mq.cli.app import run
from mq.cli.commands import group


class Result(NamedTuple):
    out: str
    err: str

    def json(self):
        return json.loads(self.out)

    def rows(self):
        return [line.split() for line in self.out.splitlines()]


@pytest.fixture
def cli(capfd, monkeypatch):
    """Runs `mq` in this process, and checks its exit code."""

    def call(*arguments, input=b"", expect=0):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(input)))
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit:
            run(group, list(map(str, arguments)))
        result = Result(*capfd.readouterr())
        assert exit.value.code == expect, result
        return result

    return call


@pytest.fixture
def refused(cli):
    """Runs `mq`, checks that it fails with one line and no data, and returns that line."""

    def call(*arguments, **options):
        out, err = cli(*arguments, expect=2, **options)
        assert (out, err[:4], err.count("\n")) == ("", "mq: ", 1), err
        return err

    return call


@pytest.fixture
def queue(url, monkeypatch):
    """The queue that `cli` works on."""
    monkeypatch.setenv("MQ_URL", url)
    with mq.connect(url) as queue:
        yield queue
