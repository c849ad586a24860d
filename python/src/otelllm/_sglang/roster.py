"""Follows the scheduler's open requests, and says why they wait. It runs on the writer's thread."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._engine import Engine
from .._request import Cause, Request
from .requests import end, is_health_check


class Ending(NamedTuple):
    req: Any
    reason: Mapping[str, Any]
    tokens: int


@dataclass(slots=True)
class Sequence:
    request: Request
    tokens: int = 0
    admitted: bool = False
    #: True from each admission to the next output.
    prefilling: bool = False
    #: Why it waits, apart from a pause.
    cause: Cause | None = None


class Roster:
    """Keeps sequences by SGLang's Req, since a client may use an id again."""

    def __init__(self, engine: Engine) -> None:
        self.open: dict[Any, Sequence] = {}
        self.paused = False
        self._engine = engine
        self._never_admitted: set[Any] = set()
        self._short_of_kv = False

    def queued(self, req: Any, prompt_tokens: int, cause: Cause | None, at: float) -> None:
        """Note that a request is new, has its grammar now, or has been retracted."""
        if (sequence := self.open.get(req)) is None:
            if is_health_check(req.rid):
                return
            limit = req.sampling_params.max_new_tokens
            request = self._engine.start_request(
                req.rid, prompt_tokens=prompt_tokens, max_tokens=limit, at=at
            )
            request.queued(at=at)
            sequence = self.open[req] = Sequence(request)
            self._never_admitted.add(req)
        if req in self._never_admitted:
            self._waits(sequence, cause or ("kv" if self._short_of_kv else None), at)
        if self.paused:
            sequence.request.waiting("paused", at=at)

    def admit(self, req: Any) -> None:
        sequence = self.open[req]
        sequence.admitted, sequence.prefilling, sequence.cause = True, True, None
        self._never_admitted.discard(req)

    def short_of_kv(self, short: bool, at: float) -> None:
        """Say whether the KV cache is what keeps the queue waiting."""
        if short != self._short_of_kv:
            self._short_of_kv = short
            for req in self._never_admitted:
                if self.open[req].cause != "grammar":
                    self._waits(self.open[req], "kv" if short else None, at)

    def pause(self, paused: bool, at: float) -> None:
        if paused != self.paused:
            self.paused = paused
            for sequence in self.open.values():
                sequence.request.waiting("paused" if paused else sequence.cause, at=at)

    def remove(self, req: Any) -> Sequence | None:
        self._never_admitted.discard(req)
        return self.open.pop(req, None)

    def ended(self, ending: Ending, kv_usage: float, at: float) -> None:
        """End a request outside any step."""
        if sequence := self.remove(ending.req):
            end(sequence.request, ending.reason, ending.tokens, at)
            self._engine.kv_usage(kv_usage, at=at)

    def _waits(self, sequence: Sequence, cause: Cause | None, at: float) -> None:
        if cause != sequence.cause:
            sequence.cause = cause
            sequence.request.waiting(cause, at=at)
