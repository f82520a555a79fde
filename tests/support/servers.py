"""Servers of a test's own, which it may stop, kill and configure."""

from contextlib import contextmanager

import pytest

from chaos.servers import SERVERS, NotInstalled


@contextmanager
def running(server):
    """Yields the server, started. Skips the test if its program is not installed."""
    try:
        with server:
            yield server
    except NotInstalled as error:
        pytest.skip(str(error))


def own_server(kind, *options):
    """`with own_server("mysql", "--wait-timeout=1") as server:` has `url`, `stop`, `kill`, `start` and `restart`."""
    return running(SERVERS[kind](*options))
