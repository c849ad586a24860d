"""Follows the scheduler's open requests, and says why they wait."""

from typing import Any

from .._engine import Engine
from .._fingerprint import Fingerprint
from .._request import Cause
from .common import is_health_check


class Queue:
    """Keeps requests by SGLang's Req, since a client may use an id again."""

    def __init__(self, engine: Engine, caches: bool) -> None:
        #: What each waits for, outside a pause.
        self.open: dict[Any, Cause | None] = {}
        self.paused = False
        self._engine, self._caches = engine, caches

    def grammar_sought(self, _called: float, compiling: bool, req: Any) -> None:
        if compiling:
            self._add(req, "grammar")

    def adding(self, req: Any, *_: Any, **__: Any) -> None:
        """Note that a request is new, has its grammar now, or has been retracted."""
        self._add(req, None)

    def pause(self, paused: bool, at: float) -> None:
        if paused != self.paused:
            self.paused = paused
            for req, cause in self.open.items():
                self._engine.request(req.rid).waiting("paused" if paused else cause, at=at)

    def _add(self, req: Any, cause: Cause | None) -> None:
        if req not in self.open:
            # Only the frontend reports a request that was refused before it got this far.
            if req.to_finish or req.finished_reason or is_health_check(req.rid):
                return
            self._engine.start_request(
                req.rid,
                prompt_tokens=len(req.origin_input_ids),
                max_tokens=req.sampling_params.max_new_tokens,
                session=req.session.session_id if req.session else req.session_id,
                fingerprint=_fingerprint(req) if self._caches else None,
            ).queued()
        if self.paused or cause != self.open.get(req):
            self._engine.request(req.rid).waiting("paused" if self.paused else cause)
        self.open[req] = cause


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
