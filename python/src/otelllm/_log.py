"""What the package says in the engine's log."""

import logging

logger = logging.getLogger("otelllm")

_said: set[str] = set()


def log_through(name: str) -> None:
    """Use the level, handlers and format of an engine's logger."""
    logger.parent = logging.getLogger(name)


def warn_once(message: str, *args: object) -> None:
    """Log a warning, unless this process has logged one with the same template."""
    if message not in _said:
        _said.add(message)
        logger.warning(message, *args)
