"""The `mq` command. Each command parses, calls the queue and prints."""


def main() -> None:
    # Imported here, since the `taskmanager` command needs only `app` and `output` of this package.
    from mq.cli.app import run
    from mq.cli.commands import group

    run(group)
