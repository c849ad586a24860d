"""Watches vLLM's frontend: a request's true arrival, first token and ending, and its caller."""

import importlib
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from .._asgi import Call, current_call, watch_http
from .._engine import Engine
from .._hooks import Later
from .._log import logger
from .cluster import is_copy, local_ranks
from .identity import identify, new_hooks
from .requests import describe

# What vLLM adds to a response's id for each prompt of a batch.
_PROMPT_INDEX = re.compile(r"-\d+$")
_FAR_RANKS = (
    "otelllm: the data-parallel ranks %s are on other nodes, and their requests are not counted "
    "here. Under `otelllm run` those nodes count them, but see no tenant, traceparent or "
    "response id, and take a stop string for an abort. With --data-parallel-hybrid-lb each node "
    "sees all of its own requests."
)


def watch_frontend(frontend: Any, *, serves_http: bool = False) -> None:
    """Hook an AsyncLLM or an LLMEngine."""
    hooks = new_hooks("the frontend")
    with hooks.guard():
        processor, parallel = frontend.output_processor, frontend.vllm_config.parallel_config
        if is_copy(parallel):
            return
        hooks.engine = engine = Engine(**identify(frontend.vllm_config), role="frontend")
        hooks.close_with(processor)
        watcher = _Watcher(processor.request_states, _Reporter(engine), hooks.later)
        client, near = frontend.engine_core, local_ranks(parallel)
        far = [rank for rank in getattr(client, "engine_ranks_managed", ()) if rank not in near]
        if far and hasattr(client, "get_core_engine_for_request"):
            logger.warning(_FAR_RANKS, ", ".join(map(str, far)))
            hooks.wrap(client, "get_core_engine_for_request", partial(watcher.routed, near))
        else:
            hooks.wrap(processor, "add_request", watcher.added)
        hooks.wrap(processor, "process_outputs", watcher.processed)
        hooks.wrap(processor, "_update_stats_from_finished", watcher.finished)
        hooks.wrap(processor, "abort_requests", watcher.aborted)
        hooks.wrap(processor, "propagate_error", watcher.failed)
        if serves_http:
            watch_http(importlib.import_module("fastapi").FastAPI, hooks)


class _Watcher:
    """Follows vLLM's RequestState of each open request, on the frontend's thread."""

    def __init__(self, states: dict[str, Any], reporter: "_Reporter", later: Later) -> None:
        self._states, self._reporter, self._later = states, reporter, later
        self._open: dict[str, Any] = {}
        self._prefilling: dict[str, Any] = {}  # those with no output yet
        self._finishing: list[tuple[Any, Any]] = []  # in the outputs now being processed

    def added(self, called: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        if state := self._follow(request, called):
            self._later((self._reporter.arrived, request, state, current_call(), called))

    def routed(self, near: range, called: float, engine: bytes, request: Any) -> None:
        """Leave a request to the node of its scheduler. An id that never arrived is ignored."""
        if int.from_bytes(engine, "little") in near:
            self.added(called, None, request)
        else:
            self._follow(request, called)

    def finished(
        self, _called: float, _result: None, req_state: Any, finish_reason: Any, *_: Any, **__: Any
    ) -> None:
        self._finishing.append((req_state, finish_reason))

    def processed(
        self, called: float, _result: Any, engine_core_outputs: Any, *_: Any, **__: Any
    ) -> None:
        prefilling = self._prefilling
        for state, reason in self._finishing:
            if str(reason) in ("abort", "error") and not _tokens(state):
                prefilling.pop(state.request_id, None)  # to vLLM, such an ending is an output
        # The shorter of two ways to find the first outputs.
        if len(prefilling) <= len(engine_core_outputs):
            candidates: Any = list(prefilling)
        else:
            candidates = {o.request_id for o in engine_core_outputs} & prefilling.keys()
        for id_ in candidates:
            if not prefilling[id_].is_prefilling:
                state = prefilling.pop(id_)
                self._later((self._reporter.first_output, id_, _tokens(state), called))
        while self._finishing:
            state, reason = self._finishing.pop()
            if self._open.pop(state.request_id, None):
                failed = str(reason) == "error"
                error_type = _error_type(state.request_id, engine_core_outputs) if failed else None
                self._end([state], reason, called, error_type)
        if len(self._open) > len(self._states):
            self._end_the_missing(engine_core_outputs, called)

    def aborted(self, called: float, ids: list[str], *_: Any, **__: Any) -> None:
        self._end(filter(None, map(self._forget, ids)), "abort", called)

    def failed(self, called: float, _result: None, e: Exception) -> None:
        self._end(map(self._forget, list(self._open)), "error", called, type(e).__name__)

    def _follow(self, request: Any, at: float) -> Any:
        """Return the state of a request, if it is new."""
        id_ = request.request_id
        state = self._states.get(id_)
        if state is None or self._open.get(id_) is state:  # more input for a streaming session
            self._end_the_missing([], at)
            return None
        self._open[id_] = self._prefilling[id_] = state
        if call := current_call():
            call.claim()
        return state

    def _end_the_missing(self, outputs: list[Any], at: float) -> None:
        """End the requests that vLLM has dropped without counting them as finished."""
        errors = {o.request_id: o.error.code for o in outputs if getattr(o, "error", None)}
        for id_ in self._open.keys() - self._states.keys():
            # A bad grammar or a paused engine gives an error. A streaming session just ends.
            reason = "reject" if id_ in errors else "stop"
            self._end([self._forget(id_)], reason, at, errors.get(id_))

    def _end(
        self, states: Iterable[Any], reason: Any, at: float, error_type: str | None = None
    ) -> None:
        """End any number of requests in one call, so that a crash does not overrun the writer."""
        # A state is large, and far cheaper to read and free now than once it has gone cold.
        endings = [
            (state.request_id, _tokens(state), getattr(state.stats, "is_corrupted", False))
            for state in states
        ]
        self._later((self._reporter.ended, endings, reason, at, error_type))

    def _forget(self, id_: str) -> Any:
        self._prefilling.pop(id_, None)
        return self._open.pop(id_, None)


class _Reporter:
    """Makes the API's calls, later, on the writer's thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def arrived(self, request: Any, state: Any, call: Call | None, seen: float) -> None:
        id_, parent, facts = state.request_id, state.parent_req, describe(request, seen)
        # Newer vLLM adds a random suffix to the id that it was given.
        given = getattr(state, "external_req_id", None) or (parent.request_id if parent else id_)
        aliases = {given}
        if call:
            facts |= {name: value for name, value in call.claim().items() if value}
            facts["response_id"] = _response_id(call, given)
            aliases.add(facts["response_id"])
        self._engine.start_request(
            id_,
            prompt_tokens=state.prompt_len,
            aliases=sorted(aliases - {id_}) or None,
            parent=parent.request_id if parent else None,
            n=parent.n if parent else 1,
            **facts,
        )

    def first_output(self, id_: str, tokens: int, at: float) -> None:
        self._engine.request(id_).output(tokens, at=at)

    def ended(
        self, endings: list[tuple[str, int, bool]], reason: Any, at: float, error_type: str | None
    ) -> None:
        for id_, tokens, corrupted in endings:
            request = self._engine.request(id_)
            if corrupted:
                request.update(corrupted=True, at=at)
            match str(reason):
                case "reject":
                    request.reject(error_type, at=at)
                case "error":
                    request.fail(error_type, at=at)
                case "abort":
                    request.abort(output_tokens=tokens, at=at)
                case "length":
                    request.finish("length", output_tokens=tokens, at=at)
                case "stop":
                    request.finish(output_tokens=tokens, at=at)
                case other:
                    request.finish(reason=other, output_tokens=tokens, at=at)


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
