"""Handlers that raise what is hard to catch, store or print. A message's body names the error."""

import asyncio


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError("no text")

    __repr__ = __str__


class Falsy(Exception):
    """Like an error that is also a list of problems, and is empty."""

    def __len__(self):
        return 0


class Delegating(Exception):
    """Like an API client's error that looks every attribute up in the response."""

    def __getattr__(self, name):
        raise KeyError(name)


ERRORS = {
    "exit": lambda: SystemExit(3),
    "clean exit": lambda: SystemExit(0),
    "interrupt": KeyboardInterrupt,
    "cancelled": asyncio.CancelledError,
    "nul": lambda: ValueError("before\0after"),
    "surrogate": lambda: ValueError("before\udc80after"),
    "emoji": lambda: ValueError("🧨" * 20_000),
    "huge": lambda: ValueError("x" * 17_000_000),
    "escape": lambda: ValueError("\x1b[2J"),
    "unprintable": Unprintable,
    "falsy": Falsy,
    "delegating": Delegating,
    "odd syntax error": lambda: SyntaxError("bad", ("file", 1, "not a column", b"not text")),
}


def plain(message):
    raise ERRORS[message.body]()


async def coroutine(message):
    plain(message)
