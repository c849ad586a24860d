"""Reads what the frontend's and the scheduler's records of a request have in common."""

import re
import time
from typing import Any

from .._asgi import MAX_HEADER
from .._fingerprint import Fingerprint
from .._roster import Line

# vLLM names the sequences of a request with n > 1 "0_ID", "1_ID" and so on.
_SIBLING = re.compile(r"(\d{1,6})_(.+)", re.ASCII | re.DOTALL)


def arrival(request: Any, seen: float) -> Line:
    """Return the note of a request that was first seen at that time."""
    # vLLM stamps arrival by the wall clock, which may have been set back since.
    t = min(seen, time.monotonic() - time.time() + request.arrival_time)
    facts: Line = {"type": "arrive", "t": t, "id": request.request_id}
    if request.sampling_params is not None:
        facts["max_tokens"] = request.sampling_params.max_tokens
    else:
        facts["operation"] = "embeddings"
    if request.lora_request is not None:
        facts["lora"] = request.lora_request.lora_name
    if session := getattr(request, "session_id", None):
        facts["session"] = session
    if headers := request.trace_headers:
        for name in ("traceparent", "tracestate"):
            if 0 < len(value := headers.get(name, "")) <= MAX_HEADER:
                facts[name] = value
    return facts


def queued(request: Any, caches: bool, at: float) -> list[Line]:
    """Return the notes of a request that has joined the scheduler's queue."""
    id_, facts = request.request_id, arrival(request, at)
    facts["prompt_tokens"] = request.num_prompt_tokens
    if caches and (found := fingerprint(request)):
        facts["fingerprint"] = found
    # The scheduler is not told n, so this is the least that it can be. A frontend corrects it.
    if sibling := _SIBLING.fullmatch(id_):
        facts.update(parent=sibling[2], n=max(2, int(sibling[1]) + 1))
    return [facts, {"type": "queued", "t": at, "id": id_}]


def fingerprint(request: Any) -> Fingerprint | None:
    """Return the fingerprint of a scheduler's request, if the cache may have all its prompt."""
    lora = request.lora_request
    # An adapter that is loaded again under its name shares no cache with the one before.
    if hasattr(request, "get_prefix_cache_hit_limit"):
        if request.get_prefix_cache_hit_limit() is not None or request.prompt_embeds is not None:
            return None
        adapter = lora and lora.lora_path
    elif getattr(request.sampling_params, "prompt_logprobs", None) is not None:
        return None
    else:
        adapter = lora and lora.lora_int_id
    media = [
        (f.mm_position.offset, f.mm_position.length, f.identifier) for f in request.mm_features
    ]
    salt = f"{adapter}/{request.cache_salt!r}"
    return Fingerprint(request.prompt_token_ids, salt=salt, media=media)
