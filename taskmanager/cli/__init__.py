"""The `taskmanager` command."""

from mq.cli import app
from taskmanager.cli.control import logs, reload, stop
from taskmanager.cli.run import run
from taskmanager.cli.status import status
from taskmanager.monitor.command import monitor

taskmanager = app.command_group(
    "taskmanager",
    """Run the handlers that are subscribed to the queue.

    Example:
      mq subscribe --channel orders shop.ship
      taskmanager run -d
      taskmanager logs
      taskmanager stop
    """,
)
for command in (run, status, stop, reload, logs, monitor):
    taskmanager.add_command(command)


def main() -> None:
    app.run(taskmanager)
