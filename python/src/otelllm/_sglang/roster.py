"""Follows the scheduler's open requests, and says why they wait. It runs on the writer's thread."""

from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from .._engine import Engine
from .._request import Cause, Request
from .requests import end, is_health_check

# The KV cache may fill at every prefill, and each request that is told so costs a line.
_HEAD_OF_QUEUE = 256


class Ending(NamedTuple):
    req: Any
    reason: Mapping[str, Any]
    tokens: int


class Roster:
    """Keeps requests by SGLang's Req, since a client may use an id again."""

    def __init__(self, engine: Engine) -> None:
        self.open: dict[Any, Request] = {}
        #: The ids of those that are admitted.
        self.running: dict[Any, str] = {}
        self.paused = False
        self._engine = engine
        # Those that were never admitted, in order of arrival, and the known causes of that.
        self._queue: dict[Any, None] = {}
        self._causes: dict[Any, Cause] = {}
        self._short_of_kv = False

    def queued(self, req: Any, prompt_tokens: int, cause: Cause | None, at: float) -> None:
        """Note that a request is new, has its grammar now, or has been retracted."""
        if req not in self.open:
            if is_health_check(req.rid):
                return
            limit = req.sampling_params.max_new_tokens
            self.open[req] = self._engine.start_request(
                req.rid, prompt_tokens=prompt_tokens, max_tokens=limit, at=at
            )
            self.open[req].queued(at=at)
            self._queue[req] = None
        if req in self._queue:
            self._waits(req, cause or ("kv" if self._short_of_kv else None), at)
        if self.paused:
            self.open[req].waiting("paused", at=at)

    def admit(self, req: Any) -> None:
        self.running[req] = req.rid
        self._queue.pop(req, None)
        self._causes.pop(req, None)

    def short_of_kv(self, short: bool, at: float) -> None:
        """Say that the KV cache has begun or ceased to keep the queue waiting."""
        self._short_of_kv = short
        for req in islice(self._queue, _HEAD_OF_QUEUE) if short else list(self._causes):
            if self._causes.get(req) != "grammar":
                self._waits(req, "kv" if short else None, at)

    def pause(self, paused: bool, at: float) -> None:
        if paused != self.paused:
            self.paused = paused
            for req, request in self.open.items():
                request.waiting("paused" if paused else self._causes.get(req), at=at)

    def remove(self, req: Any) -> Request | None:
        for place in (self.running, self._queue, self._causes):
            place.pop(req, None)
        return self.open.pop(req, None)

    def ended(self, ending: Ending, kv_usage: float, at: float) -> None:
        """End a request outside any step."""
        if request := self.remove(ending.req):
            end(request, ending.reason, ending.tokens, at)
            self._engine.kv_usage(kv_usage, at=at)

    def _waits(self, req: Any, cause: Cause | None, at: float) -> None:
        if cause != self._causes.pop(req, None):
            self.open[req].waiting(cause, at=at)
        if cause:
            self._causes[req] = cause
