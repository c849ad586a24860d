"""Watches vLLM's frontend: a request's true arrival, first token and ending, and its caller."""

import importlib
import re
from typing import Any

from .._asgi import Call, current_call, watch_http
from .._hooks import Hooks
from .._lines import Line
from .._roster import Roster
from .cluster import connect, is_copy
from .requests import arrival, word

# What vLLM adds to a response's id for each prompt of a batch.
_PROMPT_INDEX = re.compile(r"-\d+$")


def watch_frontend(frontend: Any, *, http: bool = False) -> None:
    """Hook an AsyncLLM or an LLMEngine."""
    with Hooks("vllm", "the frontend") as hooks:
        processor, config = frontend.output_processor, frontend.vllm_config
        if is_copy(config.parallel_config):
            return
        engine = connect(hooks, processor, config, role="frontend")
        watcher = _Watcher(processor.request_states, hooks, engine._stream.roster)
        hooks.wrap(processor, "add_request", watcher.added, hot=("request",))
        hooks.wrap(processor, "process_outputs", watcher.processed, hot=("engine_core_outputs",))
        ending = ("req_state", "finish_reason")
        hooks.wrap(processor, "_update_stats_from_finished", watcher.finished, hot=ending)
        hooks.wrap(processor, "abort_requests", watcher.aborted)
        hooks.wrap(processor, "propagate_error", watcher.failed)
        if http:
            watch_http(importlib.import_module("fastapi").FastAPI, hooks)


class _Watcher:
    """Follows vLLM's RequestState of each open request, on the frontend's thread."""

    def __init__(self, states: dict[str, Any], hooks: Hooks, roster: Roster) -> None:
        self._states, self._later, self._roster = states, hooks.later, roster
        self._open: dict[str, Any] = {}
        self._prefilling: dict[str, Any] = {}  # those with no output yet
        self._first_ending = 0.0  # of the outputs now being processed, which vLLM dates alike

    def added(self, called: float, _result: None, args: Any) -> None:
        id_ = args[0].request_id
        state = self._states.get(id_)
        if state is None or self._open.get(id_) is state:  # more input for a streaming session
            self._end_the_missing([], called)
            return
        self._open[id_] = self._prefilling[id_] = state
        if call := current_call():
            call.claim()
        self._later((self._arrived, args[0], state, call, called))

    def finished(self, called: float, _result: None, args: Any) -> None:
        id_, reason = args[0].request_id, word(args[1])
        self._first_ending = called = self._first_ending or called
        # To vLLM, an abort or an error is an output even if it has no token.
        if id_ in self._prefilling and (_tokens(args[0]) or reason not in ("abort", "error")):
            self._first_output(id_, called)
        if reason == "error":  # only the outputs say which
            self._prefilling.pop(id_, None)
        else:
            self._end(id_, reason, called)

    def processed(self, called: float, _result: Any, args: Any) -> None:
        prefilling, outputs, self._first_ending = self._prefilling, args[0], 0.0
        # The shorter of two ways to find the first outputs.
        if len(prefilling) <= len(outputs):
            candidates: Any = [*prefilling]
        else:
            candidates = {output.request_id for output in outputs} & prefilling.keys()
        for id_ in candidates:
            if not prefilling[id_].is_prefilling:
                self._first_output(id_, called)
        if len(self._open) > len(self._states):
            self._end_the_missing(outputs, called)

    def aborted(self, called: float, ids: list[str], *_: Any, **__: Any) -> None:
        for id_ in ids:
            self._end(id_, "abort", called)

    def failed(self, called: float, _result: None, e: Exception) -> None:
        for id_ in list(self._open):
            self._end(id_, "error", called, type(e).__name__)

    def _first_output(self, id_: str, at: float) -> None:
        tokens = _tokens(self._prefilling.pop(id_))
        self._later({"type": "output", "t": at, "id": id_, "new": tokens})

    def _end_the_missing(self, outputs: list[Any], at: float) -> None:
        """End the requests that have failed, or that vLLM has dropped without counting them."""
        last = {output.request_id: output for output in outputs}
        for id_ in self._open.keys() - self._states.keys():
            output = last.get(id_)
            error = getattr(output, "error", None)
            if output is None:  # a streaming session just ends
                self._end(id_, "stop", at)
            elif error:  # for a bad grammar or a pause, which only the server's vLLM refuses
                self._end(id_, "reject" if self._open[id_].queue else "error", at, error.code)
            else:  # if the scheduler had the request, ingest takes its name for the failure
                missed = getattr(output, "mm_cache_miss_hashes", None)
                self._end(id_, "error", at, "multimodal_cache_miss" if missed else "engine_error")

    def _end(self, id_: str, reason: str, at: float, error: str = "") -> None:
        self._prefilling.pop(id_, None)
        if state := self._open.pop(id_, None):
            self._later((self._ended, id_, reason, at, error, _tokens(state), state.stats))

    # These two run later, on the writer's thread.

    def _ended(self, id_: str, reason: str, at: float, error: str, tokens: int, stats: Any) -> None:
        line: Line = {"type": "finish", "t": at, "id": id_, "output_tokens": tokens}
        if reason in ("stop", "length"):
            line["finish"] = reason
        elif reason == "abort":
            line["type"] = reason
        elif reason in ("reject", "error"):
            line = {"type": reason, "t": at, "id": id_, "reason": error}
        else:
            line["finish_reason"] = reason
        if getattr(stats, "is_corrupted", False):
            self._roster.take({"type": "update", "t": at, "id": id_, "corrupted": True})
        self._roster.take(line)

    def _arrived(self, request: Any, state: Any, call: Call | None, seen: float) -> None:
        line, parent = arrival(request, seen, state.prompt_len), state.parent_req
        line["n"] = parent.n if parent else 1
        if parent:
            line["parent"] = parent.request_id
        # Newer vLLM adds a random suffix to the id that it was given.
        given = getattr(state, "external_req_id", None) or line.get("parent") or line["id"]
        aliases = {given}
        if call:
            line |= call.claim()
            metadata = call.state.get("request_metadata")  # the pooling routes leave none
            line["response_id"] = metadata.request_id if metadata else _PROMPT_INDEX.sub("", given)
            aliases.add(line["response_id"])
        aliases.discard(line["id"])
        if aliases:
            line["aliases"] = sorted(aliases)
        self._roster.arrive(line)


def _tokens(state: Any) -> int:
    """Return the tokens that the frontend has taken in, as vLLM's own metrics count them."""
    if state.stats is not None:
        return int(state.stats.num_generation_tokens)
    return len(state.detokenizer.output_token_ids) if state.detokenizer else 0
