"""The handle of an engine."""

import itertools
import os
import weakref
from collections.abc import Mapping, Sequence
from threading import get_ident
from time import monotonic
from typing import Literal

from ._fingerprint import Fingerprint
from ._lines import evidence, fields, known
from ._request import Request, id_of
from ._step import Step
from ._stream import Stream

_RENAMED = {
    "name": "engine",
    "max_sequences": "max_num_seqs",
    "max_step_tokens": "max_num_batched_tokens",
    "kv_blocks": "num_blocks",
    "max_adapters": "max_loras",
    "draft_tokens": "num_spec_tokens",
    "adapter": "lora",
    "at": "t",
}


class Engine:
    """One scheduler with its requests. Only the model is needed.

    `name` tells apart the engines of one model. The limits let otelllm say why a request waited;
    `kv_tokens` is the KV cache's true capacity, where that is not its blocks times their size.
    `lockstep` says that the schedulers of the group take each step together.

    An engine of several processes has an Engine in each, all with the same `group`. Its "frontend"
    reports requests under the scheduler's ids, and its word on their arrival, first output and
    ending wins. A "worker" reports the phases of the scheduler's steps, by their numbers.

    After a fork the child has a connection of its own, and none of the parent's requests.
    """

    def __init__(
        self,
        model: str,
        *,
        name: str = "0",
        provider: str | None = None,
        max_model_len: int | None = None,
        max_sequences: int | None = None,
        max_step_tokens: int | None = None,
        kv_blocks: int | None = None,
        block_size: int | None = None,
        kv_tokens: int | None = None,
        max_adapters: int | None = None,
        draft_tokens: int | None = None,
        cache_config: Mapping[str, str] | None = None,
        group: str | None = None,
        role: Literal["scheduler", "frontend", "worker"] = "scheduler",
        rank: int | None = None,
        lockstep: bool | None = None,
        pipeline_stages: int | None = None,
    ) -> None:
        line = fields(locals(), _RENAMED)
        line.update(format=2, engine=str(name), role=role if group else None)
        self._stream = Stream(known(line))
        self._send = self._stream.send
        self._serials = itertools.count(1)
        weakref.finalize(self, self._stream.close, 0).atexit = False

    def start_request(
        self,
        id: str | None = None,
        *,
        prompt_tokens: int | None = None,
        max_tokens: int | None = None,
        operation: str | None = None,
        adapter: str | None = None,
        tenant: str | None = None,
        session: str | None = None,
        fingerprint: Fingerprint | None = None,
        aliases: Sequence[str] | None = None,
        response_id: str | None = None,
        traceparent: str | None = None,
        tracestate: str | None = None,
        parent: str | None = None,
        n: int | None = None,
        prior_tokens: int | None = None,
        body_bytes: int | None = None,
        at: float | None = None,
    ) -> Request:
        """Record a request's arrival. Without an id, one is made up.

        `operation` is "chat", "embeddings" or the like. `aliases` are other ids to find it by.
        `session` names its conversation. Give a `fingerprint` if it may use the prefix cache.
        The `n` sequences of one prompt are a request each, and share a `parent` id.
        `prior_tokens` were put out by another engine, as in disaggregated prefill.
        """
        given = fields(locals(), _RENAMED)
        request = Request(self, ("" if id is None else str(id)) or os.urandom(16).hex())
        self._send({"type": "arrive", "t": monotonic(), **given, "id": request.id})
        return request

    def request(self, id: str) -> Request:
        """Return a handle of the request that was started with this id."""
        return Request(self, id)

    def start_step(self, *, number: int | None = None, at: float | None = None) -> Step:
        """Start one pass of the scheduler. Steps may overlap; end each, in the order of starts.

        `number` is what the scheduler and its workers both call the step.
        """
        self._stream.latest_step = serial = next(self._serials)
        self._stream.thread = get_ident()
        return Step(self, serial, number, monotonic() if at is None else at)

    def kv_usage(self, share: float, *, at: float | None = None) -> None:
        """Record the share of the KV cache in use, from 0 to 1, outside any step."""
        self._send({"type": "status", "t": monotonic() if at is None else at, "kv_usage": share})

    def evidence(
        self,
        reason: str,
        start: float,
        end: float,
        *,
        request: Request | str | None = None,
        where: str | None = None,
    ) -> None:
        """Record an interval in which the engine did something else than its steps' usual work.

        If a step was slow then, this is its reason: "encoder", "grammar", "adapter_load" or a
        label of your own. `request` is the one to blame, and `where` names code, never values.
        Call it before the step ends.
        """
        id_ = None if request is None else id_of(request)
        self._send(evidence(reason, start, end, id=id_, where=where))

    def close(self, timeout: float | None = None) -> None:
        """Send what is left. Open requests are abandoned. The end of the program does this too.

        It waits while ingest takes events, or for at most `timeout` seconds.
        """
        self._stream.close(timeout)

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
