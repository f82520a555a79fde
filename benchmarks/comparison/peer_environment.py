"""The peers' own virtual environment, so that their dependencies never meet cbmq's."""

import subprocess
import sys
import venv

from benchmarks.harness.errors import BenchmarkError
from benchmarks.harness.processes import PROJECT

FOLDER = PROJECT / ".venv-peers"
PROGRAMS = FOLDER / "bin"
REQUIREMENTS = PROJECT / "benchmarks" / "requirements.txt"
# Written last, so that an interrupted or outdated install is done again.
INSTALLED = FOLDER / "installed.txt"


def install() -> None:
    if INSTALLED.exists() and INSTALLED.read_text() == REQUIREMENTS.read_text():
        return
    print(f"Installing the peers into {FOLDER.name}", file=sys.stderr)
    venv.create(FOLDER, clear=True, symlinks=True, with_pip=True)
    pip = subprocess.run([PROGRAMS / "pip", "install", "-r", REQUIREMENTS], capture_output=True, text=True)
    if pip.returncode:
        raise BenchmarkError(f"cannot install the peers:\n{pip.stderr}")
    INSTALLED.write_text(REQUIREMENTS.read_text())


def versions() -> dict[str, str]:
    return dict(line.split("==") for line in REQUIREMENTS.read_text().splitlines() if "==" in line)
