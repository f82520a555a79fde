"""A loopback port that stays ours while nothing listens on it."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LOOPBACK = "127.0.0.1"


@contextmanager
def reserved_port() -> Iterator[int]:
    """Yields a free port. Linux lets a server listen on it meanwhile, and hands it to nobody who asks for any."""
    with socket.socket() as placeholder:
        placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        placeholder.bind((LOOPBACK, 0))
        port: int = placeholder.getsockname()[1]
        if sys.platform != "linux":
            placeholder.close()
        yield port
