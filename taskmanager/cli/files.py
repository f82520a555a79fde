"""The options that name a daemon's pid file and log, which are in the project folder by default."""

import os

import click

from mq.cli import app

PIDFILE = "taskmanager.pid"
LOG_FILE = "taskmanager.log"

pidfile_option = click.option("--pidfile", metavar="FILE", help=f"A daemon's default: {PIDFILE} in the project folder.")
log_file_option = click.option(
    "--log-file", metavar="FILE", help=f"A daemon's default: {LOG_FILE} in the project folder."
)


def path_of(given: str | None, default: str) -> str:
    return os.path.abspath(given or app.settings(creates=False).folder / default)
