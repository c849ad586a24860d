"""Hooks in an engine's own functions, and the wall between the engine and their faults."""

import functools
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable
from threading import get_ident
from time import monotonic
from typing import Any

from ._engine import Engine
from ._log import logger
from ._roster import Line, known

# Only a starved writer falls this far behind.
MAX_DEFERRED = 1 << 16
# What is briefer explains no slow step, and would cost a line in every step.
MIN_EVIDENCE_SECONDS = 0.001

_KNOWN_VERSIONS = {"vllm": "the V1 engine of vLLM 0.10.2 to 0.36", "sglang": "SGLang 1.0.1"}


class Hooks:
    """The hooks of one part of a plugin. The first fault in any turns all off, with one warning.

    So does an exception in their `with` block. Their engine is then closed, so that it does not
    read as hung.

    Code that runs once between two steps finds the processor's caches cold, and takes ten times
    as long as in a loop. So a hook that runs in every step should only read what may change, and
    give it to `later`: as a list of notes, or as `(function, *arguments)`, which may return notes.
    The writer's thread takes those in order.
    """

    _subject = "telemetry"

    def __init__(self, provider: str, part: str) -> None:
        self.on = True
        self.engine: Engine | None = None
        #: The thread that is inside a hooked function, or 0.
        self.inside = 0
        self._provider, self._part = provider, part
        self._deferred: deque[list[Line] | tuple[Any, ...]] = deque(maxlen=MAX_DEFERRED)
        self.later = self._deferred.append

    def connect(self, model: str, dp_rank: int, **more: Any) -> Engine:
        """Start the part's stream, in the group of all the parts of its server."""
        import msgspec  # this package does not depend on it, but both engines do

        prefix = os.environ.get("OTELLLM_ENGINE_PREFIX", "")
        # Not an id of the server's own, which may differ among its processes.
        group = f"{self._provider}/{prefix}{model}"
        name = f"{prefix}{dp_rank}"
        self.engine = engine = Engine(
            model, name=name, provider=self._provider, group=group, **more
        )
        engine._stream.hooks = self
        engine._stream.encode = msgspec.json.Encoder().encode_lines  # ten times as fast as json
        return engine

    def close_with(self, owner: object) -> None:
        """Close the engine once the object that the hooks watch is gone."""
        if self.engine:
            weakref.finalize(owner, self.engine.close, 0)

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
            called, self.inside = monotonic(), get_ident()
            try:
                result = inner(*args, **kwargs)
            finally:
                self.inside = 0
            if after and self.on:
                try:
                    after(called, result, *args, **kwargs)
                except Exception as fault:
                    self.fail(fault)
            return result

        setattr(owner, name, hooked)

    def fail(self, cause: object) -> None:
        """Turn the hooks off, and say why."""
        if not self.on:
            return
        self.on = False
        if self.engine:
            self.engine.close(timeout=0)
        logger.warning(
            "otelllm: %s is off, and serving goes on: %s, in %s. This is %s %s; it knows %s.",
            self._subject,
            repr(cause) if isinstance(cause, Exception) else cause,
            self._part,
            self._provider,
            getattr(sys.modules.get(self._provider), "__version__", "of unknown version"),
            _KNOWN_VERSIONS[self._provider],
        )

    def collect(self, send_all: Callable[[Iterable[Line]], None]) -> None:
        """Do what was left for later."""
        deferred = self._deferred
        try:
            if len(deferred) == MAX_DEFERRED:  # the oldest are gone, so the rest would mislead
                raise OverflowError("the writer's thread fell too far behind")
            for _ in range(len(deferred)):
                entry = deferred.popleft()
                send_all(entry if isinstance(entry, list) else entry[0](*entry[1:]) or ())
        except Exception as fault:
            self.fail(fault)
            self.stop()

    def stop(self) -> None:
        self.on = False
        self._deferred.clear()

    def __enter__(self) -> "Hooks":
        return self

    def __exit__(self, _kind: object, fault: BaseException | None, _traceback: object) -> bool:
        if isinstance(fault, Exception):
            self.fail(fault)
        return isinstance(fault, Exception)


class Evidence(Hooks):
    """The hooks that find one reason for a part's slow steps. A fault turns off only these."""

    def __init__(self, reason: str, part: Hooks) -> None:
        super().__init__(part._provider, part._part)
        self._subject = f"the evidence for {reason}"
        self._reason, self._of = reason, part

    def since(self, start: float, requests: Collection[str] = (), where: str | None = None) -> None:
        """Report the time from start until now, which was spent on those requests."""
        end = monotonic()
        if end - start >= MIN_EVIDENCE_SECONDS and self._of.on:
            self._of.later([evidence(self._reason, start, end, requests, where)])


def evidence(
    reason: str, start: float, end: float, requests: Collection[str], where: str | None = None
) -> Line:
    """Return a note of evidence. A request is to blame only if the work was for it alone."""
    note = {"type": "evidence", "t_start": start, "t_end": end, "reason": reason, "where": where}
    return known(note | {"id": next(iter(requests)) if len(requests) == 1 else None})
