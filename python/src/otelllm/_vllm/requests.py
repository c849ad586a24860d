"""Reads vLLM's records of a request. This runs later, on the writer's thread."""

import functools
from time import monotonic, time
from typing import Any

from .._asgi import MAX_HEADER
from .._fingerprint import Fingerprint
from .._lines import Line

#: Returns the word for a finish reason, which vLLM is slow to spell.
word = functools.cache(str)


def arrival(request: Any, seen: float, prompt_tokens: int) -> Line:
    """Return the line of the frontend's or the scheduler's request, first seen at that time."""
    # vLLM stamps arrival by the wall clock, which may have been set back since.
    t = min(seen, monotonic() - time() + request.arrival_time)
    line = {"type": "arrive", "t": t, "id": request.request_id, "prompt_tokens": prompt_tokens}
    if request.sampling_params is not None:
        line["max_tokens"] = request.sampling_params.max_tokens
    else:
        line["operation"] = "embeddings"
    if request.lora_request is not None:
        line["lora"] = request.lora_request.lora_name
    if session := getattr(request, "session_id", None):
        line["session"] = session
    if headers := request.trace_headers:
        for name in ("traceparent", "tracestate"):
            if 0 < len(value := headers.get(name, "")) <= MAX_HEADER:
                line[name] = value
    return line


def fingerprint(request: Any) -> Fingerprint | None:
    """Return the fingerprint of a scheduler's request, if the cache may have all its prompt."""
    lora, salt = request.lora_request, request.cache_salt
    # An adapter that is loaded again under its name shares no cache with the one before.
    if hasattr(request, "get_prefix_cache_hit_limit"):
        if request.get_prefix_cache_hit_limit() is not None or request.prompt_embeds is not None:
            return None
        adapter = lora and (lora.lora_name, lora.lora_path)
    elif getattr(request.sampling_params, "prompt_logprobs", None) is not None:
        return None
    else:
        adapter = lora and lora.lora_int_id
    if salt and salt.startswith("prefix-lm:"):  # the tokens after its prefix attend to each other
        return None
    media = []
    for item in request.mm_features:
        media.append((item.mm_position.offset, item.mm_position.length, item.identifier))
    return Fingerprint(request.prompt_token_ids, salt=f"{adapter}/{salt!r}", media=media)
