"""Hooks in an engine's own functions, and the wall between the engine and their faults."""

import contextlib
import functools
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterator
from time import monotonic
from typing import Any

from ._engine import Engine
from ._log import logger

# Only a starved writer falls this far behind.
MAX_CALLS = 1 << 16
# What is briefer explains no slow step, and would cost a line in every step.
MIN_EVIDENCE_SECONDS = 0.001

Later = Callable[[tuple[Any, ...]], None]


class Hooks:
    """The hooks of one part of a plugin. The first fault in any turns all off, with one warning.

    `part` names them in that warning, and `versions` says what is running and what is known to
    work. Their `engine`, if set, is then closed, so that it does not read as hung.

    Code that runs once between two steps finds the processor's caches cold, and takes ten times
    as long as in a loop. So a hook that runs in every step should only read what may change, and
    leave the rest to `later((function, *arguments))`, which the writer's thread calls in order.
    """

    _subject = "telemetry"

    def __init__(self, part: str, versions: str) -> None:
        self.on = True
        self._engine: Engine | None = None
        self._part, self._versions = part, versions
        self._calls: deque[tuple[Any, ...]] = deque(maxlen=MAX_CALLS)
        self.later = self._calls.append

    @property
    def engine(self) -> Engine | None:
        return self._engine

    @engine.setter
    def engine(self, engine: Engine) -> None:
        self._engine = engine
        engine._stream.collect, engine._stream.stopped = self._run_calls, self._stop

    def close_with(self, owner: object) -> None:
        """Close the engine once the object that the hooks watch is gone."""
        if self._engine:
            weakref.finalize(owner, self._engine.close, 0)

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
            "otelllm: %s is off, and serving goes on: %s, in %s. %s",
            self._subject,
            repr(cause) if isinstance(cause, Exception) else cause,
            self._part,
            self._versions,
        )

    def _stop(self) -> None:
        self.on = False
        self._calls.clear()

    def _run_calls(self) -> None:
        calls = self._calls
        if len(calls) == MAX_CALLS:
            self.fail("the writer's thread fell too far behind")
            calls.clear()  # the oldest are gone, so the rest would mislead
        try:
            for _ in range(len(calls)):
                call = calls.popleft()
                call[0](*call[1:])
        except Exception as fault:
            self.fail(fault)
            calls.clear()


class Evidence(Hooks):
    """The hooks that find one reason for a part's slow steps. A fault turns off only these."""

    def __init__(self, reason: str, part: Hooks) -> None:
        super().__init__(part._part, part._versions)
        self._subject = f"the evidence for {reason}"
        self._reason, self._of = reason, part

    def since(self, start: float, request: str | None = None, where: str | None = None) -> None:
        """Report the time from start until now, and the request to blame for it."""
        end = monotonic()
        if end - start >= MIN_EVIDENCE_SECONDS and self._of.on:
            self._of.later((self._report, start, end, request, where))

    def _report(self, start: float, end: float, request: str | None, where: str | None) -> None:
        if engine := self._of.engine:
            engine.evidence(self._reason, start, end, request=request, where=where)


def only(ids: Collection[str]) -> str | None:
    """Return the request to blame for some work, which is known only if it was for one alone."""
    return next(iter(ids)) if len(ids) == 1 else None
