"""Watches vLLM's frontend: a request's true arrival, first token and ending, and its caller."""

import importlib
import re
import time
from typing import Any

from .._asgi import Call, current_call, watch_http
from .._engine import Engine
from .identity import identify, new_hooks
from .requests import describe

# What vLLM adds to a response's id for each prompt of a batch.
_PROMPT_INDEX = re.compile(r"-\d+$")


def watch_frontend(frontend: Any, *, serves_http: bool = False) -> None:
    """Hook an AsyncLLM or an LLMEngine."""
    hooks = new_hooks("the frontend")
    with hooks.guard():
        processor = frontend.output_processor
        hooks.engine = Engine(**identify(frontend.vllm_config), role="frontend")
        watcher = _Watcher(processor.request_states, hooks.engine)
        hooks.wrap(processor, "add_request", watcher.added)
        hooks.wrap(processor, "process_outputs", watcher.processed, before=watcher.receive)
        hooks.wrap(processor, "_update_stats_from_finished", watcher.finished)
        hooks.wrap(processor, "abort_requests", watcher.aborted)
        hooks.wrap(processor, "propagate_error", watcher.failed)
        if serves_http:
            watch_http(importlib.import_module("fastapi").FastAPI, hooks)


class _Watcher:
    def __init__(self, states: dict[str, Any], engine: Engine) -> None:
        self._states, self._engine = states, engine
        # vLLM's RequestState, by id, of the open requests and of those with no output yet.
        self._open: dict[str, Any] = {}
        self._prefilling: dict[str, Any] = {}
        self._received = 0.0

    def added(self, _t: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        id_ = request.request_id
        state = self._states.get(id_)
        if state is None or self._open.get(id_) is state:  # more input for a streaming session
            self._end_the_missing([])
            return
        self._open[id_] = self._prefilling[id_] = state
        facts, parent = describe(request), state.parent_req
        # Newer vLLM adds a random suffix to the id that it was given.
        given = getattr(request, "external_req_id", None) or (parent.request_id if parent else id_)
        aliases = {given}
        if call := current_call():
            facts |= {name: value for name, value in call.claim().items() if value}
            aliases.add(_response_id(call, given))
        self._engine.start_request(
            id_,
            prompt_tokens=state.prompt_len,
            aliases=sorted(aliases - {id_}),
            parent=parent.request_id if parent else None,
            n=parent.n if parent else 1,
            **facts,
        )

    def receive(self, *_: Any, **__: Any) -> None:
        self._received = time.monotonic()

    def processed(self, _t: float, _: Any, engine_core_outputs: Any, *__: Any, **___: Any) -> None:
        prefilling = self._prefilling
        # The shorter of two ways to find the first outputs.
        if len(prefilling) < len(engine_core_outputs):
            first = [id_ for id_, state in prefilling.items() if not state.is_prefilling]
        else:
            first = [o.request_id for o in engine_core_outputs if o.request_id in prefilling]
        for id_ in first:
            if id_ in self._states:
                self._first_output(id_)
        self._end_the_missing(engine_core_outputs)

    def finished(self, _t: float, _: None, req_state: Any, finish_reason: Any, *__: Any) -> None:
        id_, reason, tokens = req_state.request_id, str(finish_reason), _tokens(req_state)
        if self._open.pop(id_, None) is None:
            return
        if tokens or reason not in ("abort", "error"):
            self._first_output(id_)
        self._prefilling.pop(id_, None)
        request, at = self._engine.request(id_), self._received
        if getattr(req_state.stats, "is_corrupted", False):
            request.update(corrupted=True)
        if reason == "error":
            request.fail(at=at)
        elif reason == "abort":
            request.abort(output_tokens=tokens, at=at)
        elif reason == "length":
            request.finish("length", output_tokens=tokens, at=at)
        else:
            request.finish(reason=None if reason == "stop" else reason, output_tokens=tokens, at=at)

    def aborted(self, called: float, ids: list[str], *_: Any, **__: Any) -> None:
        for id_ in ids:
            if state := self._forget(id_):
                self._engine.request(id_).abort(output_tokens=_tokens(state), at=called)

    def failed(self, _t: float, _result: None, e: Exception) -> None:
        for id_ in list(self._open):
            self._forget(id_)
            self._engine.request(id_).fail(type(e).__name__)

    def _first_output(self, id_: str) -> None:
        if state := self._prefilling.pop(id_, None):
            self._engine.request(id_).output(_tokens(state), at=self._received)

    def _end_the_missing(self, outputs: list[Any]) -> None:
        """End the requests that vLLM has dropped without counting them as finished."""
        if len(self._open) <= len(self._states):
            return
        errors = {o.request_id: o.error.code for o in outputs if getattr(o, "error", None)}
        for id_ in self._open.keys() - self._states.keys():
            state, request = self._forget(id_), self._engine.request(id_)
            if id_ in errors:  # such as a bad grammar, or a paused engine
                request.reject(errors[id_])
            else:  # a streaming session whose input has ended
                request.finish(output_tokens=_tokens(state))

    def _forget(self, id_: str) -> Any:
        self._prefilling.pop(id_, None)
        return self._open.pop(id_, None)


def _tokens(state: Any) -> int:
    """Return the tokens that the frontend has taken in, as vLLM's own metrics count them."""
    if state.stats is not None:
        return int(state.stats.num_generation_tokens)
    return len(state.detokenizer.output_token_ids) if state.detokenizer else 0


def _response_id(call: Call, given: str) -> str:
    if metadata := call.state.get("request_metadata"):
        return str(metadata.request_id)
    return _PROMPT_INDEX.sub("", given)  # the pooling routes leave no metadata
