"""SQLite, in WAL mode with full fsync."""

import os
import random
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing, suppress
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from mq.errors import SettingsError
from mq.sql.dialects.base import Dialect, Expression, Mode, Trouble, Watch
from mq.sql.link import OwnLink
from mq.sql.statements import string

_OLDEST = (3, 35)  # RETURNING
_WAL_LIMIT = 4 * 1024 * 1024
# Short, and then tried again: SQLite's own waiting backs off so far that a busy writer starves the
# rest, and it holds up Ctrl-C.
_BUSY_WAIT = 0.02

_TROUBLES = {
    sqlite3.SQLITE_BUSY: Trouble.CONFLICT,
    sqlite3.SQLITE_LOCKED: Trouble.CONFLICT,
    sqlite3.SQLITE_PROTOCOL: Trouble.CONFLICT,
    sqlite3.SQLITE_FULL: Trouble.FULL,
    sqlite3.SQLITE_IOERR: Trouble.FULL,
    sqlite3.SQLITE_CANTOPEN: Trouble.AWAY,
}


class VersionWatch(Watch):
    """Reads `data_version`, which moves whenever another connection commits."""

    def __init__(self, link: OwnLink, sharers: int) -> None:
        self.poll_interval = 1.0
        self._link = link
        self._interval = 0.004 * sharers
        self._version: object = link.send_sql("PRAGMA data_version").fetchall()

    def wait(self, timeout: float) -> set[str] | None:
        end = time.monotonic() + timeout
        while (version := self._read()) == self._version:
            left = end - time.monotonic()
            if left <= 0:
                return set()
            time.sleep(min(left, self._interval * random.uniform(0.8, 1.2)))
        self._version = version
        return None

    def _read(self) -> object:
        with self._link.in_use:
            if not self._link.closed:
                with suppress(sqlite3.OperationalError):  # busy: the query that follows will wait or tell
                    return self._link.send_sql("PRAGMA data_version").fetchall()
        return object()


class SQLite(Dialect):
    now = sa.literal_column("(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)", sa.BigInteger)
    shares_engine = False
    # A child would believe that it holds its parent's file locks, and could lose what it writes.
    survives_fork = False

    def create_engine(self, url: sa.URL) -> sa.Engine:
        if sqlite3.sqlite_version_info < _OLDEST:
            raise SettingsError(f"SQLite {sqlite3.sqlite_version} is too old: cbmq needs 3.35 or later")
        path = url.database or ""
        if path in ("", ":memory:") or path.startswith("file:"):
            raise SettingsError(
                "a SQLite database must be a plain file, which workers can share and a crash cannot lose: "
                "give a path, such as tmp_path / 'mq.db' in a test"
            )
        self._path = os.path.realpath(path)
        self._checkpoint_at = _WAL_LIMIT
        return sa.create_engine(
            sa.URL.create("sqlite", database=self._path), creator=self._connect, poolclass=sa.NullPool
        )

    def describe(self, url: sa.URL) -> str:
        return self._path

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_BUSY_WAIT, check_same_thread=False)
        try:
            for setting in (
                "journal_mode = WAL",
                "synchronous = FULL",
                "wal_autocheckpoint = 0",  # see `after_job`
                f"journal_size_limit = {_WAL_LIMIT}",
            ):
                connection.execute(f"PRAGMA {setting}").fetchall()
        except BaseException:
            connection.close()
            raise
        return connection

    def set_up(self, link: OwnLink) -> None:
        link.send_sql("PRAGMA temp_store = MEMORY")  # each RETURNING and IN list makes a temporary table

    def begin(self, link: OwnLink, mode: Mode) -> str | None:
        return "BEGIN IMMEDIATE" if mode is Mode.WRITE else None

    def roll_back(self, link: OwnLink) -> None:
        link.driver.rollback()

    def after_job(self, link: OwnLink) -> None:
        """Checkpoint a long log, under the write lock: up to SQLite 3.51.2, a racing write can corrupt."""
        with suppress(OSError, sqlite3.Error):  # the next job tries again
            size = os.stat(f"{self._path}-wal").st_size
            if size <= _WAL_LIMIT:
                self._checkpoint_at = _WAL_LIMIT
            elif size > self._checkpoint_at:
                with closing(self._connect()) as writer:
                    writer.execute("BEGIN IMMEDIATE")
                    link.send_sql("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
                # A reader may keep the log from starting over. Then wait until it has grown again.
                self._checkpoint_at = size + _WAL_LIMIT // 8

    def begin_writing(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def classify(self, error: BaseException) -> Trouble:
        if str(error).startswith("no such table"):
            return Trouble.NO_TABLE
        return _TROUBLES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, Trouble.OTHER)

    def watch(self, link: OwnLink, sharers: int) -> Watch | None:
        return VersionWatch(link, sharers)

    def among_ids(self, column: Expression) -> sa.ColumnElement[bool]:
        return column.in_(sa.select(self.texts("ids")[1]))

    def id_list(self, ids: Collection[int]) -> object:
        return f"[{','.join(map(str, ids))}]"

    def byte_length(self, text: Expression) -> Expression:
        return sa.func.length(sa.cast(text, sa.LargeBinary))

    def greatest(self, first: Expression, second: Expression) -> Expression:
        return sa.func.max(first, second)

    def insert(self, table: sa.Table) -> Any:
        return sqlite.insert(table)

    def texts(self, name: str) -> tuple[Any, Expression, Expression]:
        table = sa.func.json_each(string(name)).table_valued("key", "value", name=name)
        return table, table.c.value, table.c.key


create = SQLite
