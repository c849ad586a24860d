"""Hooks in an engine's own functions."""

import functools
import os
import sys
import weakref
from collections.abc import Callable, Collection
from threading import get_ident
from time import monotonic
from typing import Any

from ._engine import Engine
from ._lines import Line, evidence
from ._log import Guard
from ._stream import Note

# What is briefer explains no slow step, and would cost a line in every step.
MIN_EVIDENCE_SECONDS = 0.001

_KNOWN_VERSIONS = {"vllm": "the V1 engine of vLLM 0.10.2 to 0.36", "sglang": "SGLang 1.0.1"}


class Hooks(Guard):
    """The hooks of one part of a plugin. The first fault in any turns all off.

    Their engine is then closed, so that it does not read as hung.

    Code that runs once between two steps finds the processor's caches cold, and takes ten times
    as long as in a loop. So a hook that runs in every step should only read what may change, and
    give `later` a note for the writer's thread.
    """

    later: Callable[[Note], None]

    def __init__(self, provider: str, part: str, feature: str = "telemetry") -> None:
        version = getattr(sys.modules.get(provider), "__version__", "of unknown version")
        known = _KNOWN_VERSIONS[provider]
        super().__init__(feature, f", in {part}. This is {provider} {version}; it knows {known}")
        self.engine: Engine | None = None
        #: The threads of a worker that are inside a hooked function, the earliest first.
        self.inside: list[int] = []
        self._provider, self._part = provider, part

    def connect(self, owner: object, model: str, dp_rank: int, **more: Any) -> Engine:
        """Start the part's stream, which lasts as long as the object that the hooks watch."""
        import msgspec  # this package does not depend on it, but both engines do

        prefix = os.environ.get("OTELLLM_ENGINE_PREFIX", "")
        # Not an id of the server's own, which may differ among its processes.
        more.update(group=f"{self._provider}/{prefix}{model}", name=f"{prefix}{dp_rank}")
        self.engine = engine = Engine(model, provider=self._provider, **more)
        weakref.finalize(owner, engine.close, 0).atexit = False
        stream = engine._stream
        stream.hooks, self.later = self, stream.notes.append
        stream.link.encode = msgspec.json.Encoder().encode_lines  # ten times as fast as json
        return engine

    def wrap(
        self,
        owner: object,
        name: str,
        after: Callable[..., object] | None = None,
        *,
        before: Callable[..., object] | None = None,
        hot: tuple[str, ...] | None = None,
    ) -> None:
        """Hook a plain function of an object, class or module.

        `before` gets its arguments. `after` gets the time at which it was called, its result, and
        its arguments, unless it raised. With `hot`, those are one tuple that begins with the named
        parameters, which costs half as much. Arguments, results and exceptions pass unchanged.
        """
        inner = getattr(owner, name)
        inside = self.inside if self.engine and self.engine._stream.is_worker else None

        @functools.wraps(inner)
        def hooked(*args: Any, **kwargs: Any) -> Any:
            if before and self.on:
                with self:
                    before(*args, **kwargs)
            if inside is not None:
                thread = get_ident()
                inside.append(thread)
            called = monotonic()
            try:
                result = inner(*args, **kwargs)
            finally:
                if inside is not None:
                    inside.remove(thread)
            try:
                if after and self.on and hot is not None:
                    if kwargs and len(args) < len(hot):
                        args += tuple(map(kwargs.__getitem__, hot[len(args) :]))
                    after(called, result, args)
                elif after and self.on:
                    after(called, result, *args, **kwargs)
            except Exception as fault:
                self.fail(fault)
            return result

        setattr(owner, name, hooked)

    def fail(self, fault: Exception) -> None:
        super().fail(fault)
        if self.engine:
            self.engine.close(timeout=0)


class Evidence(Hooks):
    """The hooks that find one reason for a part's slow steps. A fault turns off only these."""

    def __init__(self, reason: str, part: Hooks) -> None:
        super().__init__(part._provider, part._part, f"the evidence for {reason}")
        self._reason, self._of = reason, part

    def time(self, owner: object, name: str, served: Callable[..., Collection[str] | None]) -> None:
        """Report each long call of a function.

        `served` gets its result and arguments, and returns its requests, or None if it did no work.
        """

        def ended(called: float, *args: Any, **kwargs: Any) -> None:
            end = monotonic()
            requests = served(*args, **kwargs) if end - called >= MIN_EVIDENCE_SECONDS else None
            if requests is not None and self._of.on:
                self._of.later(blame(self._reason, called, end, requests))

        self.wrap(owner, name, ended)


def blame(reason: str, start: float, end: float, requests: Collection[str]) -> Line:
    """Return a line of evidence. A request is to blame only if the work was for it alone."""
    return evidence(reason, start, end, id=next(iter(requests)) if len(requests) == 1 else None)
