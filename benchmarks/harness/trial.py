"""One trial: a folder, an empty store, a ledger, and the processes that use them."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness import ledger
from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.processes import PROJECT, running
from benchmarks.harness.stores import STORES
from benchmarks.harness.waiting import wait_until

# Beside the project, because the usual temporary folder is often in memory, where fsync is free.
SCRATCH = PROJECT / "benchmarks" / "scratch"
LOG_TAIL = 2_000


class Trial:
    def __init__(self, folder: Path, url: str, messages: int, cleanup: ExitStack):
        self.folder = folder
        self.url = url
        self.log = folder / "output.log"
        self.log.touch()
        self.ledger = ledger.Ledger.create(folder / "ledger", messages)
        self.environment = {
            **os.environ,
            "PYTHONPATH": str(PROJECT),
            "MQ_URL": url,
            ledger.PATH_VARIABLE: str(folder / "ledger"),
        }
        self.cleanup = cleanup
        self._started: list[subprocess.Popen] = []

    def start(self, command: Sequence[str]) -> subprocess.Popen:
        """Start a program that runs until the trial ends."""
        process = self.cleanup.enter_context(running(command, self.log, self.environment))
        self._started.append(process)
        return process

    def await_arrival(self, numbers: range, size: int = ledger.BODY_BYTES) -> None:
        """Wait, for as long as there is progress, until each message has arrived whole and once."""
        remaining = numbers
        while (missing := self.ledger.first_missing(remaining)) is not None:
            self._await_message(missing)
            remaining = range(missing, numbers.stop)
        self.ledger.check(numbers, size)

    def check_running(self) -> None:
        for process in self._started:
            if process.poll() is not None:
                raise BenchmarkError(f"a worker exited with status {process.returncode}")

    def _await_message(self, number: int) -> None:
        def has_arrived() -> bool:
            self.check_running()
            return bool(self.ledger.arrived_at[number])

        wait_until(has_arrived, f"message {number} to arrive")


@contextmanager
def new_trial(store: str, messages: int = 1) -> Iterator[Trial]:
    SCRATCH.mkdir(exist_ok=True)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=SCRATCH)))
        trial = Trial(folder, cleanup.enter_context(STORES[store](folder)), messages, cleanup)
        try:
            yield trial
        except BenchmarkError as error:
            output = trial.log.read_text(errors="replace")[-LOG_TAIL:]
            raise BenchmarkError(f"{error}\n{output}".strip()) from error
