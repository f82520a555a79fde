"""The `mq` command. Each command parses, calls the queue and prints."""

import gc


def main() -> None:
    # Most of a command's life is importing, and the collector would search those objects for nothing:
    # again and again as they are made, and once more at exit.
    gc.set_threshold(200_000)
    # Imported here, since the `taskmanager` command needs only `app` and `output` of this package.
    from mq.cli.app import run
    from mq.cli.commands import group

    try:
        run(group)
    finally:
        gc.freeze()
