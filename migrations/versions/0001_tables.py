"""Create the queue's tables."""

from typing import Any

import sqlalchemy as sa
from alembic import context, op

revision = "0001"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    dialect = context.config.attributes["dialect"]

    def name(column: str, default: str | None = None, length: int = 200, **options: Any) -> sa.Column[str]:
        options.setdefault("nullable", False)
        return sa.Column(column, dialect.name_type(length), server_default=default, **options)

    def text(column: str, nullable: bool = True) -> sa.Column[str]:
        return sa.Column(column, dialect.text_type(), nullable=nullable)

    def table(table_name: str, *columns: sa.Column[Any], **options: Any) -> None:
        # MySQL commits each statement, so an interrupted run must be able to go on where it stopped.
        op.create_table(table_name, *columns, if_not_exists=True, mysql_engine="InnoDB", **options)

    table(
        "mq_messages",
        sa.Column("id", _ID, primary_key=True),
        _number("sequence", "0"),
        _number("sent_at"),
        _number("deliver_at"),
        *map(_optional, ("expires_at", "promote_at", "holder", "subscription", "claim", "claimed_at")),
        *map(_optional, ("follower", "beat")),
        _number("attempt", "0"),
        _number("size", kind=sa.Integer),
        _number("suspicion", "0", sa.Integer),
        _number("state", "0", sa.SmallInteger),
        _number("retrying", "0", sa.SmallInteger),
        sa.Column("owns_key", sa.SmallInteger),
        name("channel"),
        name("consumer", ""),
        name("producer", ""),
        name("type", ""),
        name("share", "1:M", length=3),
        name("user", ""),
        name("key", length=220, nullable=True),
        name("original_channel", nullable=True),
        name("original_consumer", nullable=True),
        text("progress"),
        text("reason"),
        text("body", nullable=False),
        sqlite_autoincrement=True,
    )
    for index, columns, where in (
        ("mq_ready", "state channel consumer sequence id", "state < 1 AND attempt >= 0"),
        ("mq_ready_by_producer", "state channel consumer producer sequence id", "state < 1 AND producer <> ''"),
        ("mq_promotion", "channel promote_at", "promote_at IS NOT NULL"),
        ("mq_expiry", "original_channel expires_at", "expires_at IS NOT NULL"),
        ("mq_running", "holder", "state = 2"),
        ("mq_key", "owns_key key channel consumer", '"key" IS NOT NULL'),
    ):
        partial = {"postgresql_where": sa.text(where), "sqlite_where": sa.text(where)}
        _index(index, "mq_messages", columns, unique=index == "mq_key", **partial)
    if op.get_context().dialect.name in ("mysql", "mariadb"):
        # InnoDB's check for a duplicate key locks the gap before it until the sender commits. This row,
        # which nothing reads, sorts before the first owner of a key, and so keeps all other messages
        # out of that gap.
        op.execute(
            "INSERT IGNORE INTO mq_messages (id, channel, `key`, owns_key, state, sent_at, deliver_at, size, body) "
            "VALUES (-1, '', '', 1, 4, 0, 0, 0, '')"
        )
    if op.get_context().dialect.name == "postgresql":
        # Every row is soon dead, so vacuum by count and not as a share of a backlog. Truncating the
        # table would lock it against senders and workers.
        op.execute(
            "ALTER TABLE mq_messages SET (autovacuum_vacuum_scale_factor = 0.01, "
            "autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_limit = 2000, vacuum_truncate = false)"
        )

    table(
        "mq_subscriptions",
        sa.Column("id", _ID, primary_key=True),
        name("channel"),
        name("consumer"),
        name("producer"),
        text("handler"),
        _optional("attempts"),
        sa.Column("backoff", sa.Double, nullable=False),
        sa.Column("timeout", sa.Double),
        _optional("concurrency"),
        _optional("batch"),
        sqlite_autoincrement=True,
    )
    _index("mq_subscription_identity", "mq_subscriptions", "channel consumer producer", unique=True)

    table(
        "mq_holders",
        _given_key("id", sa.BigInteger),
        _number("lease"),
        _number("single", kind=sa.SmallInteger),
        _number("expires_at"),
    )
    table(
        "mq_totals",
        name("channel", primary_key=True),
        _given_key("slot", sa.Integer),
        _number("completed", "0"),
        _number("discarded", "0"),
    )
    table("mq_controls", name("channel", primary_key=True), _optional("paused_until"), _optional("max_waiting"))
    table(
        "mq_schedules",
        name("name", primary_key=True),
        name("channel"),
        name("share", length=3),
        name("cron", nullable=True),
        sa.Column("every", sa.Double),
        name("timezone"),
        _number("next_at"),
        text("body", nullable=False),
    )
    _index("mq_schedule_time", "mq_schedules", "next_at")
    table(
        "mq_results",
        _given_key("id", sa.BigInteger),
        _number("ended_at"),
        name("state", length=16),
        text("progress", nullable=False),
        text("reason"),
    )
    _index("mq_result_age", "mq_results", "ended_at")
    table(
        "mq_managers",
        name("name", primary_key=True),
        _number("seen_at"),
        _number("expires_at"),
        text("report", nullable=False),
    )
    table("mq_compatibility", name("revision", length=32, primary_key=True))


def _number(column: str, default: str | None = None, kind: type[sa.Integer] = sa.BigInteger) -> sa.Column[int]:
    return sa.Column(column, kind, nullable=False, server_default=default)


def _optional(column: str) -> sa.Column[int]:
    return sa.Column(column, sa.BigInteger)


def _given_key(column: str, kind: type[sa.Integer]) -> sa.Column[int]:
    return sa.Column(column, kind, primary_key=True, autoincrement=False)


def _index(index: str, table: str, columns: str, **options: Any) -> None:
    # MySQL 8 has no CREATE INDEX IF NOT EXISTS.
    if context.is_offline_mode() or not sa.inspect(op.get_bind()).has_index(table, index):
        op.create_index(index, table, columns.split(), **options)
