"""Watches vLLM's frontend: a request's true arrival, first token and ending, and its caller."""

import importlib
import re
from typing import Any

from .._asgi import Call, current_call, watch_http
from .._hooks import Hooks
from .._roster import Line
from .cluster import connect, is_copy
from .requests import arrival

# What vLLM adds to a response's id for each prompt of a batch.
_PROMPT_INDEX = re.compile(r"-\d+$")


def watch_frontend(frontend: Any, *, http: bool = False) -> None:
    """Hook an AsyncLLM or an LLMEngine."""
    with Hooks("vllm", "the frontend") as hooks:
        processor, config = frontend.output_processor, frontend.vllm_config
        if is_copy(config.parallel_config):
            return
        connect(hooks, config, role="frontend")
        hooks.close_with(processor)
        watcher = _Watcher(processor.request_states, hooks)
        hooks.wrap(processor, "add_request", watcher.added)
        hooks.wrap(processor, "process_outputs", watcher.processed)
        hooks.wrap(processor, "_update_stats_from_finished", watcher.finished)
        hooks.wrap(processor, "abort_requests", watcher.aborted)
        hooks.wrap(processor, "propagate_error", watcher.failed)
        if http:
            watch_http(importlib.import_module("fastapi").FastAPI, hooks)


class _Watcher:
    """Follows vLLM's RequestState of each open request, on the frontend's thread."""

    def __init__(self, states: dict[str, Any], hooks: Hooks) -> None:
        self._states, self._later = states, hooks.later
        self._open: dict[str, Any] = {}
        self._prefilling: dict[str, Any] = {}  # those with no output yet
        self._finishing: list[tuple[Any, str]] = []  # in the outputs now being processed

    def added(self, called: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        id_ = request.request_id
        state = self._states.get(id_)
        if state is None or self._open.get(id_) is state:  # more input for a streaming session
            self._end_the_missing([], called)
            return
        self._open[id_] = self._prefilling[id_] = state
        if call := current_call():
            call.claim()
        self._later((_arrived, request, state, call, called))

    def finished(
        self, _called: float, _result: None, req_state: Any, finish_reason: Any, *_: Any, **__: Any
    ) -> None:
        self._finishing.append((req_state, str(finish_reason)))

    def processed(
        self, called: float, _result: Any, engine_core_outputs: Any, *_: Any, **__: Any
    ) -> None:
        prefilling, outputs, notes = self._prefilling, engine_core_outputs, []
        for state, reason in self._finishing:
            if reason in ("abort", "error") and not _tokens(state):
                prefilling.pop(state.request_id, None)  # to vLLM, such an ending is an output
        # The shorter of two ways to find the first outputs.
        if len(prefilling) <= len(outputs):
            candidates: Any = list(prefilling)
        else:
            candidates = {output.request_id for output in outputs} & prefilling.keys()
        for id_ in candidates:
            if not prefilling[id_].is_prefilling:
                tokens = _tokens(prefilling.pop(id_))
                notes.append({"type": "output", "t": called, "id": id_, "new": tokens})
        while self._finishing:
            state, reason = self._finishing.pop()
            error_type = _error_type(state.request_id, outputs) if reason == "error" else None
            notes += self._end(state.request_id, reason, called, error_type)
        if notes:
            self._later(notes)
        if len(self._open) > len(self._states):
            self._end_the_missing(outputs, called)

    def aborted(self, called: float, ids: list[str], *_: Any, **__: Any) -> None:
        self._later([note for id_ in ids for note in self._end(id_, "abort", called)])

    def failed(self, called: float, _result: None, e: Exception) -> None:
        # All in one list, so that a crash does not overrun the writer.
        ids, error_type = list(self._open), type(e).__name__
        self._later([note for id_ in ids for note in self._end(id_, "error", called, error_type)])

    def _end_the_missing(self, outputs: list[Any], at: float) -> None:
        """End the requests that vLLM has dropped without counting them as finished."""
        errors = {o.request_id: o.error.code for o in outputs if getattr(o, "error", None)}
        for id_ in self._open.keys() - self._states.keys():
            # A bad grammar or a paused engine gives an error. A streaming session just ends.
            self._later(self._end(id_, "reject" if id_ in errors else "stop", at, errors.get(id_)))

    def _end(self, id_: str, reason: str, at: float, error_type: str | None = None) -> list[Line]:
        """Forget a request, and return the notes of its ending."""
        self._prefilling.pop(id_, None)
        state = self._open.pop(id_, None)
        if state is None:
            return []
        ending: Line = {"type": "finish", "t": at, "id": id_, "output_tokens": _tokens(state)}
        if reason in ("stop", "length"):
            ending["finish"] = reason
        elif reason == "abort":
            ending["type"] = reason
        elif reason in ("reject", "error"):
            ending = {"type": reason, "t": at, "id": id_, "reason": error_type}
        else:
            ending["finish_reason"] = reason
        if getattr(state.stats, "is_corrupted", False):
            return [{"type": "update", "t": at, "id": id_, "corrupted": True}, ending]
        return [ending]


def _arrived(request: Any, state: Any, call: Call | None, seen: float) -> list[Line]:
    id_, parent, facts = state.request_id, state.parent_req, arrival(request, seen)
    facts["prompt_tokens"], facts["n"] = state.prompt_len, parent.n if parent else 1
    if parent:
        facts["parent"] = parent.request_id
    # Newer vLLM adds a random suffix to the id that it was given.
    given = getattr(state, "external_req_id", None) or facts.get("parent", id_)
    aliases = {given}
    if call:
        facts |= {name: value for name, value in call.claim().items() if value}
        facts["response_id"] = _response_id(call, given)
        aliases.add(facts["response_id"])
    if others := sorted(aliases - {id_}):
        facts["aliases"] = others
    return [facts]


def _tokens(state: Any) -> int:
    """Return the tokens that the frontend has taken in, as vLLM's own metrics count them."""
    if state.stats is not None:
        return int(state.stats.num_generation_tokens)
    return len(state.detokenizer.output_token_ids) if state.detokenizer else 0


def _error_type(id_: str, outputs: list[Any]) -> str:
    """Name a failure. If the scheduler had the request, ingest takes its name instead."""
    output = next(output for output in outputs if output.request_id == id_)
    if error := getattr(output, "error", None):
        return str(error.code)
    missed = getattr(output, "mm_cache_miss_hashes", None)
    return "multimodal_cache_miss" if missed else "engine_error"


def _response_id(call: Call, given: str) -> str:
    if metadata := call.state.get("request_metadata"):
        return str(metadata.request_id)
    return _PROMPT_INDEX.sub("", given)  # the pooling routes leave no metadata
