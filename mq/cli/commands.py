"""The commands of `mq`."""

from mq.cli.app import command_group

group = command_group("mq", "Send, read and repair messages.")
