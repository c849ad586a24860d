"""What the frontend and the scheduler both read from SGLang's requests."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from .._fingerprint import Fingerprint
from .._request import Request


def is_health_check(id_: str) -> bool:
    """Return whether /health made the request. SGLang's own metrics leave those out too."""
    return id_.startswith("HEALTH_CHECK")


def fingerprint(req: Any) -> Fingerprint | None:
    """Return the fingerprint of a scheduler's request, if the cache may have all its prompt."""
    scores_prompt = (
        req.return_logprob and 0 <= req.logprob_start_len < len(req.origin_input_ids) - 1
    )
    if scores_prompt or req.input_embeds is not None or req.positional_embed_overrides is not None:
        return None
    # SGLang has put the hash of each image in its tokens' place, or in the salt.
    return Fingerprint(req.origin_input_ids, salt=repr((req.cache_salt, req.extra_key)))


def end(request: Request, reason: Mapping[str, Any], tokens: int | None, at: float) -> None:
    """End a request for a finish reason of SGLang's, which calls every failure an abort."""
    kind, status = reason["type"], int(reason.get("status_code") or 0)
    if kind in ("stop", "length"):
        request.finish(kind, output_tokens=tokens, at=at)
    elif status < HTTPStatus.BAD_REQUEST:
        request.abort(output_tokens=tokens, at=at)
    # With 503, a full queue refuses a request, and a timeout breaks one off.
    elif status < 500 or (status == HTTPStatus.SERVICE_UNAVAILABLE and not tokens):
        request.reject(str(status), at=at)
    else:
        request.fail(str(status), at=at)
