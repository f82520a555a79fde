"""Keeping an application's own Alembic away from the queue's tables."""


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """Pass as `context.configure(..., include_name=mq.include_name)` in the application's `env.py`."""
    from mq.sql.tables import metadata

    return type_ != "table" or name not in metadata.tables
