"""Follows the scheduler's open requests, and says why they wait. It runs on the writer's thread."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._engine import Engine
from .._fingerprint import Fingerprint
from .._request import Cause, Request
from .common import end, is_health_check


class Ending(NamedTuple):
    req: Any
    reason: Mapping[str, Any]
    tokens: int


class Roster:
    """Keeps requests by SGLang's Req, since a client may use an id again."""

    def __init__(self, engine: Engine, caches: bool) -> None:
        self.open: dict[Any, Request] = {}
        #: The ids of those that are admitted.
        self.running: dict[Any, str] = {}
        #: Those that were refused or aborted while their grammar compiled.
        self.stubs: set[Any] = set()
        self.paused = False
        self._engine, self._caches = engine, caches
        self._compiling: set[Any] = set()

    def queued(self, req: Any, prompt_tokens: int, compiling: bool, at: float) -> None:
        """Note that a request is new, has its grammar now, or has been retracted."""
        if req not in self.open:
            if is_health_check(req.rid):
                return
            self.open[req] = self._engine.start_request(
                req.rid,
                prompt_tokens=prompt_tokens,
                max_tokens=req.sampling_params.max_new_tokens,
                session=req.session.session_id if req.session else req.session_id,
                fingerprint=_fingerprint(req) if self._caches else None,
                at=at,
            )
            self.open[req].queued(at=at)
        self._note_wait(req, compiling, at)

    def stubbed(self, req: Any, at: float) -> None:
        """Note that SGLang will end a request by running a stub of one token in its place.

        That token is no output. If the request never got this far, only the frontend reports it.
        """
        if req in self.open:
            self.stubs.add(req)
            self._note_wait(req, False, at)

    def pause(self, paused: bool, at: float) -> None:
        if paused != self.paused:
            self.paused = paused
            for req, request in self.open.items():
                request.waiting(self._cause(req), at=at)

    def remove(self, req: Any) -> Request | None:
        self.running.pop(req, None)
        self.stubs.discard(req)
        self._compiling.discard(req)
        return self.open.pop(req, None)

    def ended(self, ending: Ending, kv_usage: float, at: float) -> None:
        """End a request outside any step."""
        if request := self.remove(ending.req):
            end(request, ending.reason, ending.tokens, at)
            self._engine.kv_usage(kv_usage, at=at)

    def _note_wait(self, req: Any, compiling: bool, at: float) -> None:
        changed = compiling != (req in self._compiling)
        if compiling:
            self._compiling.add(req)
        else:
            self._compiling.discard(req)
        if changed or self.paused:
            self.open[req].waiting(self._cause(req), at=at)

    def _cause(self, req: Any) -> Cause | None:
        if self.paused:
            return "paused"
        return "grammar" if req in self._compiling else None


def _fingerprint(req: Any) -> Fingerprint | None:
    """Return the fingerprint of a request, if the cache may have all its prompt."""
    if (
        (req.return_logprob and 0 <= req.logprob_start_len < len(req.origin_input_ids) - 1)
        or req.bidir_prefix_len >= 0  # the tokens after it attend to each other
        or req.input_embeds is not None
        or req.positional_embed_overrides is not None
    ):
        return None
    # SGLang has put the hash of each image in its tokens' place, or in the salt, and the id of the
    # adapter in the extra key.
    return Fingerprint(req.origin_input_ids, salt=repr((req.cache_salt, req.extra_key)))
