"""Running a command on a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
from contextlib import contextmanager, suppress

from tests.support.waiting import wait_until


class Terminal:
    def __init__(self, process, descriptor):
        self.process = process
        self._descriptor = descriptor
        self._shown = b""

    def shown(self):
        with suppress(OSError):  # how Linux says that the other side has closed
            while select.select([self._descriptor], [], [], 0)[0] and (more := os.read(self._descriptor, 65536)):
                self._shown += more
        return self._shown.decode(errors="replace").replace("\r\n", "\n")

    def wait_for(self, text):
        wait_until(lambda: text in self.shown(), explain=self.shown)

    def type(self, text):
        os.write(self._descriptor, text.encode())

    def finish(self, expect=0):
        wait_until(lambda: (self.shown(), self.process.poll())[1] is not None, explain=self.shown)
        assert self.process.returncode == expect, self.shown()
        return self.shown()


@contextmanager
def on_terminal(project, *command, **streams):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 140))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs, **streams}
    env = {**project.env, "TERM": "xterm-256color", "COLUMNS": "140"}
    with subprocess.Popen(list(map(str, command)), cwd=project.folder, env=env, **streams) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            process.kill()
            os.close(ours)
