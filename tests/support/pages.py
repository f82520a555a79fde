"""The code on a Markdown page: its blocks, the files that they spell out, and the commands that they show."""

import re
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"# ([\w/]+\.\w+)\n")


class Step(NamedTuple):
    """A `$ ` command and the lines shown after it, in which `...` stands for any text."""

    command: str
    shown: list[str]

    def matches(self, output):
        """Whether each line shown is a line of the output, in that order."""
        lines = (line.strip() for line in output.splitlines())
        patterns = (".*".join(re.escape(part.strip()) for part in shown.split("...")) for shown in self.shown)
        return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def read(path, section=None):
    """A page by its path in the repository, or only the part under one `## ` heading."""
    text = (ROOT / path).read_text(encoding="utf-8")
    return text.split(f"\n## {section}\n")[1].split("\n## ")[0] if section else text


def blocks(text, language=None):
    return [code for name, code in _BLOCK.findall(text) if language in (None, name)]


def files(text):
    """The blocks whose first line names a file, as in `# shop.py`, by that name."""
    return {named[1]: code for code in blocks(text) if (named := _FILE_NAME.match(code))}


def steps(block):
    """The steps of a `console` block."""
    chunks = [chunk.splitlines() for chunk in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    return [Step(command, [line for line in shown if line.strip()]) for command, *shown in chunks]


def write_files(project, text):
    for name, code in files(text).items():
        project.write(name, code)


def follow(project, block):
    """Type a `console` block into a shell: each command must succeed and print what is shown. Returns the output."""
    outputs = [_type(project, step) for step in steps(block)]
    assert outputs, "the block has no commands"
    return "".join(outputs)


def _type(project, step):
    output = ""

    def prints_what_is_shown():
        nonlocal output
        done = project.run("bash", "-o", "pipefail", "-c", step.command)
        output = done.stdout + done.stderr
        return step.matches(output)

    # A reader types more slowly than a daemon works, so a look at its log may be repeated.
    patience = 30 if step.command.startswith("taskmanager logs") else 0
    wait_until(prints_what_is_shown, patience, explain=lambda: f"{step}\nbut it printed:\n{output}")
    return output
