"""Watches SGLang's tokenizer manager: a request's arrival, caller, first token and ending."""

import importlib
import time
from contextvars import ContextVar
from functools import partial
from http import HTTPStatus
from typing import Any

from .._asgi import current_call, watch_http
from .._engine import Engine
from .._hooks import Hooks
from .common import connect, end, is_health_check


def watch_frontend(manager: Any) -> None:
    """Hook a TokenizerManager."""
    with Hooks("sglang", "the frontend") as hooks:
        engine = connect(hooks, manager, 0, role="frontend")
        watcher = _Watcher(manager.rid_to_state, engine)
        hooks.wrap(manager, "_handle_batch_request", before=watcher.splitting)
        hooks.wrap(manager, "_send_one_request", before=watcher.sending)
        hooks.wrap(manager, "_send_batch_request", before=watcher.sending_all)
        hooks.wrap(manager, "_handle_batch_output", before=watcher.received)
        hooks.wrap(manager, "_handle_abort_req", before=watcher.aborted)
        hooks.wrap(manager, "_release_req_states_on_failure", watcher.dropped)
        hooks.wrap(manager, "_set_engine_state_field", before=watcher.changing)
        watch_http(importlib.import_module("fastapi").FastAPI, hooks)


class _Split:
    """One call that SGLang splits into several requests: a list of prompts, or n > 1.

    For n > 1 it first runs each prompt alone, with no output, to put it in the radix cache. It
    then sends the n samples of each prompt in turn. All of these get new ids.
    """

    def __init__(self, call: Any, states: dict[str, Any]) -> None:
        self.states = states  # SGLang adds the new ids
        self.created = next(iter(states.values())).time_stats.created_time
        self.prefill_began: float | None = None
        self._n = getattr(call, "parallel_sample_num", 1)
        self._parents = list(call.rid)
        self._sent = -call.batch_size if self._n > 1 else 0
        # Only OpenAI's routes set this, and they name the response after its first request.
        self._one_response = call.received_time is not None
        self._first: str | None = None

    def place(self, id_: str, now: float) -> dict[str, Any]:
        """Return arguments of start_request for the request that is sent next."""
        index, self._sent = self._sent, self._sent + 1
        if index < 0:
            self.prefill_began = self.prefill_began or now
            return {"response_id": None}
        facts: dict[str, Any] = {}
        if index == 0:
            self._first = id_
        elif self._one_response:
            facts.update(aliases=[self._first], response_id=self._first)
        if self._n > 1:
            facts.update(parent=self._parents[index // self._n], n=self._n)
        return facts


# A call's requests are all sent by the task that split it.
_split: ContextVar[_Split | None] = ContextVar("otelllm_split", default=None)


class _Watcher:
    def __init__(self, states: dict[str, Any], engine: Engine) -> None:
        self._states, self._engine = states, engine
        # SGLang holds back the tokens of a request that does not stream, so for
        # those the scheduler's step gives the time of the first.
        self._streams_to_start: set[str] = set()
        self._paused = self._resumed = 0.0

    def splitting(self, obj: Any, request: Any, request_states: dict[str, Any]) -> None:
        if request_states:  # SGLang takes an empty list of prompts
            _split.set(_Split(obj, request_states))

    def sending_all(self, tokenized_objs: list[Any]) -> None:
        for tokenized in tokenized_objs:
            self.sending(tokenized)

    def sending(self, tokenized_obj: Any) -> None:
        id_, now = tokenized_obj.rid, time.monotonic()
        facts = call.claim() | {"response_id": id_} if (call := current_call()) else {}
        state = self._states.get(id_)
        if state is None or is_health_check(id_):
            return
        created, tokenized = state.time_stats.created_time, now
        facts.update(prompt_tokens=_prompt_tokens(tokenized_obj), adapter=state.obj.lora_path)
        if (split := _split.get()) and split.states.get(id_) is state:
            facts |= split.place(id_, now)
            created, tokenized = split.created, split.prefill_began or now
        # SGLang stamps arrival by another clock.
        arrived = min(time.monotonic() - time.perf_counter() + created, tokenized)
        request = self._engine.start_request(id_, at=arrived, **facts)
        if getattr(tokenized_obj, "stream", False):
            self._streams_to_start.add(id_)
        if self._paused <= arrived < self._resumed:
            request.waiting("paused", at=arrived)
            request.waiting(None, at=self._resumed)
            arrived = self._resumed
        request.add_stage("tokenize", arrived, max(arrived, tokenized))
        if "parent" in facts:
            request.add_stage("shared_prefill", tokenized, now)
        if call and not split and call.path.endswith(("/messages", "/chat/completions")):
            call.when_named(partial(self._named, id_))

    def received(self, recv_obj: Any) -> None:
        ids, reasons, now = recv_obj.rids, recv_obj.finished_reasons, time.monotonic()
        if self._streams_to_start:
            for id_ in self._streams_to_start.intersection(ids):
                self._streams_to_start.remove(id_)
                if (reason := reasons[ids.index(id_)]) is None or reason["type"] != "abort":
                    self._engine.request(id_).output(at=now)
        if not any(reasons):
            return
        totals = getattr(recv_obj, "completion_tokens", None) or [0] * len(ids)
        for id_, reason, tokens in zip(ids, reasons, totals, strict=True):
            if not reason:
                continue
            request = self._engine.request(id_)
            if not tokens and reason["type"] != "abort":
                request.output(0, at=now)  # an embedding, say, is an output with no token
            # SGLang calls it a bad request if a client leaves while its grammar compiles.
            left = getattr(self._states.get(id_), "abort_sent", False)
            if left and reason.get("status_code") == HTTPStatus.BAD_REQUEST:
                request.abort(at=now)
            else:
                end(request, reason, tokens, now)

    def aborted(self, recv_obj: Any) -> None:
        """End a request that was not running."""
        if state := self._states.get(recv_obj.rid):
            self._streams_to_start.discard(recv_obj.rid)
            # The scheduler may have put out more than have come here, and it says how many.
            request, reason = self._engine.request(recv_obj.rid), recv_obj.finished_reason
            if reason and reason.get("status_code"):
                end(request, reason, len(state.output_ids), time.monotonic())
            else:
                request.abort()

    def dropped(self, called: float, _result: None, request_states: dict[str, Any]) -> None:
        """End the requests whose handler gave up before it had sent them."""
        for id_, state in request_states.items():
            if not state.dispatched and id_ not in self._states:
                self._streams_to_start.discard(id_)
                self._engine.request(id_).abort(at=called)

    def changing(self, name: str, value: Any) -> None:
        """Note a pause, in which new requests are held here."""
        if name != "_is_pause":
            return
        if value and self._paused <= self._resumed:
            self._paused = time.monotonic()
        elif not value and self._paused > self._resumed:
            self._resumed = time.monotonic()

    def _named(self, id_: str, reply_id: str) -> None:
        """Report a reply's own id. The request may have ended, which ingest has yet to play."""
        if reply_id != id_:
            stream, names = self._engine._stream, {"aliases": [reply_id], "response_id": reply_id}
            line = {"type": "update", "t": time.monotonic(), "id": id_, **names}
            stream.send((stream.roster.lines.append, line))


def _prompt_tokens(tokenized: Any) -> int | None:
    """Return the size of a prompt, unless the scheduler may add a session or media to it."""
    if getattr(tokenized, "session_params", None) or tokenized.mm_inputs:
        return None
    return len(tokenized.input_ids or ()) or None
