"""The benchmark's end of the pipe to `sender`."""

import json
import subprocess
from pathlib import Path

from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.trial import Trial


class RemoteSender:
    def __init__(self, trial: Trial, python: Path, adapter: str):
        with trial.log.open("ab") as log:
            self._process = subprocess.Popen(
                [python, "-m", "benchmarks.comparison.sender", adapter],
                cwd=trial.folder,
                env=trial.environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        trial.cleanup.enter_context(self._process)
        trial.cleanup.callback(self._process.kill)
        self.call("prepare")

    def call(self, action: str, numbers: range | None = None):
        bounds = [] if numbers is None else [numbers.start, numbers.stop]
        print(json.dumps([action, *bounds]), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise BenchmarkError(f"the sender died in {action}")
        return json.loads(reply)
