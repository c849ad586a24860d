"""Reads what the frontend's and the scheduler's records of a request have in common."""

import re
import time
from typing import Any

from .._asgi import MAX_HEADER
from .._fingerprint import Fingerprint

# vLLM names the sequences of a request with n > 1 "0_ID", "1_ID" and so on.
_SIBLING = re.compile(r"(\d{1,6})_(.+)", re.ASCII | re.DOTALL)


def describe(request: Any, seen: float) -> dict[str, Any]:
    """Return arguments for Engine.start_request, for a request that was first seen at that time."""
    # vLLM stamps arrival by the wall clock, which may have been set back since.
    facts: dict[str, Any] = {"at": min(seen, time.monotonic() - time.time() + request.arrival_time)}
    if request.sampling_params is not None:
        facts["max_tokens"] = request.sampling_params.max_tokens
    else:
        facts["operation"] = "embeddings"
    if request.lora_request is not None:
        facts["adapter"] = request.lora_request.lora_name
    if session := getattr(request, "session_id", None):
        facts["session"] = session
    if headers := request.trace_headers:
        for name in ("traceparent", "tracestate"):
            if 0 < len(value := headers.get(name, "")) <= MAX_HEADER:
                facts[name] = value
    return facts


def fingerprint(request: Any) -> Fingerprint | None:
    """Return the fingerprint of a scheduler's request, if the cache may have all its prompt."""
    if hasattr(request, "get_prefix_cache_hit_limit"):
        if request.get_prefix_cache_hit_limit() is not None or request.prompt_embeds is not None:
            return None
    elif getattr(request.sampling_params, "prompt_logprobs", None) is not None:
        return None
    media = [
        (f.mm_position.offset, f.mm_position.length, f.identifier) for f in request.mm_features
    ]
    return Fingerprint(request.prompt_token_ids, salt=request.cache_salt, media=media)


def guess_parent(id_: str) -> dict[str, Any]:
    """Return the parent that an id suggests, and the least that its n can be.

    The scheduler is not told n. A frontend that reports corrects this guess.
    """
    if "_" in id_ and (sibling := _SIBLING.fullmatch(id_)):
        return {"parent": sibling[2], "n": max(2, int(sibling[1]) + 1)}
    return {}
