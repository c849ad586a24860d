"""Hooks in an engine's own functions, and the wall between the engine and their faults."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any

from ._engine import Engine
from ._log import logger


class Hooks:
    """The hooks of one part of a plugin. The first fault in any turns all off, with one warning.

    `part` names them in that warning, and `versions` says what is running and what is known to
    work. Their `engine`, if set, is then closed, so that it does not read as hung.
    """

    def __init__(self, part: str, versions: str) -> None:
        self.on = True
        self.engine: Engine | None = None
        self._part, self._versions = part, versions

    def wrap(
        self,
        owner: object,
        name: str,
        after: Callable[..., object] | None = None,
        *,
        before: Callable[..., object] | None = None,
    ) -> None:
        """Hook a plain function of an object, class or module.

        `before` gets its arguments. `after` gets the time at which it was called, its result, and
        its arguments, unless it raised. Arguments, results and exceptions pass through unchanged.
        """
        inner = getattr(owner, name)

        @functools.wraps(inner)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            if before and self.on:
                try:
                    before(*args, **kwargs)
                except Exception as fault:
                    self.fail(fault)
            called = monotonic()
            result = inner(*args, **kwargs)
            if after and self.on:
                try:
                    after(called, result, *args, **kwargs)
                except Exception as fault:
                    self.fail(fault)
            return result

        setattr(owner, name, hooked)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Treat an exception in the block as a hook's fault."""
        try:
            yield
        except Exception as fault:
            self.fail(fault)

    def fail(self, cause: object) -> None:
        """Turn the hooks off, and say why."""
        if not self.on:
            return
        self.on = False
        if self.engine:
            self.engine.close(timeout=0)
        logger.warning(
            "otelllm: telemetry is off, and serving goes on: %s, in %s. %s",
            repr(cause) if isinstance(cause, Exception) else cause,
            self._part,
            self._versions,
        )
