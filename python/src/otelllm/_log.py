"""What the package says in the engine's log, and the wall between the engine and our faults."""

import logging
from typing import TypeVar

logger = logging.getLogger("otelllm")

_said: set[str] = set()
_Guard = TypeVar("_Guard", bound="Guard")


def log_once(message: str, *args: object, level: int = logging.WARNING) -> None:
    """Log a message, unless this process has logged one with the same template."""
    if message not in _said:
        _said.add(message)
        logger.log(level, message, *args)


def allow_again(*messages: str) -> None:
    """Let log_once repeat some templates."""
    _said.difference_update(messages)


class Guard:
    """The first exception in its `with` blocks turns a feature off, with one warning."""

    def __init__(self, feature: str, context: str = "") -> None:
        self.on = True
        self._feature, self._context = feature, context

    def fail(self, fault: Exception) -> None:
        if self.on:
            self.on = False
            message = "otelllm: %s is off, and serving goes on: %r%s."
            logger.warning(message, self._feature, fault, self._context)

    def __enter__(self: _Guard) -> _Guard:
        return self

    def __exit__(self, _kind: object, fault: BaseException | None, _traceback: object) -> bool:
        if isinstance(fault, Exception):
            self.fail(fault)
        return isinstance(fault, Exception)
