"""Waiting for a condition, with a deadline."""

import time


def wait_until(condition, timeout=30, explain=None):
    """Return the first true result of `condition()`. `explain()` adds to the failure, such as a log."""
    end = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < end, f"still false after {timeout}s\n{explain() if explain else ''}"
        time.sleep(0.02)
    return result
