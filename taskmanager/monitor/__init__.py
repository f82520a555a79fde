"""The web monitor: an ASGI app to serve with `taskmanager monitor`, or to mount in your own."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["create_app", "event_stream"]

if TYPE_CHECKING:
    from taskmanager.monitor.app import create_app
    from taskmanager.monitor.events import event_stream
else:
    # Imported on first use, so that the other commands work without the `monitor` extra.
    _LAZY = {"create_app": "taskmanager.monitor.app", "event_stream": "taskmanager.monitor.events"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            return getattr(import_module(_LAZY[name]), name)
        except ModuleNotFoundError as error:
            error.add_note(MISSING_EXTRA)
            raise


MISSING_EXTRA = 'the monitor needs its extra: run `pip install ".[monitor]"` in the folder of cbmq\'s source'
