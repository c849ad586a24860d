"""Turns the scheduler's batches into steps.

The overlap scheduler launches a batch before it processes the result of the one before. A GPU runs
the two in turn, so a step is a batch, from its scheduling to its result, and steps overlap.

On a CPU the launch blocks until the batch has run, and so holds up the tokens of the one before.
A step is then one pass of the loop: what one batch computes, and what the one before puts out.
Otherwise the time of a long prefill would fall in a step that has only decodes to show for it.
"""

from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from .._engine import Engine
from .._profiler import Profiler
from .._request import Cause
from .._step import Step
from .._writer import send_soon
from .common import end
from .queue import Queue


@dataclass(slots=True)
class _Open:
    step: Step
    #: The time of the latest that it has done.
    end: float
    #: Tokens by id: one for each that decodes, and those put out.
    decoding: dict[str, int]
    outputs: dict[str, int] = field(default_factory=dict)
    #: The requests that it has ended, with their reasons.
    ended: list[tuple[Any, Any]] = field(default_factory=list)


class Steps:
    def __init__(self, scheduler: Any, engine: Engine, draft_tokens: int) -> None:
        self.queue = Queue(engine, caches=not scheduler.disable_radix_cache)
        self._scheduler, self._engine, self._draft_tokens = scheduler, engine, draft_tokens
        self._blocking, self._profiler = scheduler.device == "cpu", Profiler()
        self._speculates = not scheduler.spec_algorithm.is_none()
        self._running: dict[Any, str] = {}  # the ids of the admitted
        self._open: dict[int, _Open] = {}
        self._latest, self._schedule_began, self._streamed = 0, 0.0, 0.0
        self._limit: Cause | None = None
        self._retracted: list[Any] = []
        self._prefilled: list[str] = []  # by the latest batch, until its result is processed
        # While a result is processed: the requests that it has ended and, unless
        # each gets one token, how many the members had before.
        self._ended: list[tuple[Any, Any]] | None = None
        self._had: list[int] | None = None

    def scheduled(self, called: float, *_: Any, **__: Any) -> None:
        self._schedule_began = called

    def launching(self, batch: Any, *_: Any, **__: Any) -> None:
        if not batch.reqs:  # it only keeps this rank in step with the others
            return
        now, decodes = monotonic(), batch.forward_mode.is_decode()
        if self._blocking:
            self._end_all()
        number = self._latest = self._scheduler.forward_ct + 1
        step = self._engine.start_step(number=number, at=self._schedule_began)
        step.add_phase("schedule", self._schedule_began, now)
        self._limit = self._find_limit(batch)
        if self._limit:
            step.limit(self._limit)
        for req in self._retracted:
            if req in self.queue.open:
                step.preempt(req.rid)
        decoding = self._one_each(batch.reqs if decodes else batch.decoding_reqs or [])
        self._open[number] = _Open(step, now, decoding)
        if self._blocking:
            # Their first output is yet to come, and until then a token would count as prompt.
            for id_ in decoding.keys() & self._prefilled:
                step.schedule(id_, 0)
        self._retracted, self._prefilled = [], []
        if not decodes:
            self._prefill(step, batch, decoding)
        if self._profiler.is_due(number, number):
            # The profiler holds up the steps that overlap its own, too.
            for open_ in self._open.values():
                open_.step.profiled()

    def launched(self, _called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        if batch.reqs:
            self._open[self._latest].end = monotonic()

    def processing(self, batch: Any, result: Any) -> None:
        one_each = batch.forward_mode.is_decode() and not self._speculates
        self._ended, self._had = [], None if one_each else list(map(_tokens, batch.reqs))

    def streamed(self, called: float, *_: Any, **__: Any) -> None:
        self._streamed = called

    def processed(self, called: float, _result: None, batch: Any, result: Any) -> None:
        number, ended, self._ended = batch.forward_iter, self._ended or [], None
        if not batch.reqs:
            return
        # The batch's own step has ended if the launch blocks, or if a pause came in between.
        owner = number if number in self._open else self._latest
        if owner not in self._open:
            self._open[owner] = _Open(self._engine.start_step(at=called), called, {})
        open_ = self._open[owner]
        # The step ends as its tokens leave, or the frontend could have them before that.
        open_.end = self._streamed if self._streamed > called else monotonic()
        # SGLang waits for the device and processes the result in one function.
        open_.step.add_phase("process" if self._blocking else "device_wait", called, open_.end)
        open_.step.kv_usage(self._kv_usage())
        self._count(open_, batch.reqs, result)
        open_.ended += [(req, reason) for req, reason in ended if self._remove(req)]
        if number == self._latest:
            self._prefilled.clear()
        if owner == number:
            self._end(self._open.pop(owner))
        if len(ended) >= len(batch.reqs):
            send_soon()  # SGLang may kill this process as soon as it is idle

    def retracted(self, called: float, _result: bool, req: Any, **_: Any) -> None:
        if self._running.pop(req, None) is None:
            return
        if self.queue.paused:
            self._engine.request(req.rid).preempted(at=called)
        else:  # to make room for the batch that is being scheduled
            self._retracted.append(req)

    def released(self, called: float, _: None, req: Any, reason: Any = None, **__: Any) -> None:
        reason = reason or req.finished_reason
        reason = reason.to_json() if reason else {"type": "abort"}
        if self._ended is not None:
            self._ended.append((req, reason))
        elif self._remove(req):
            end(self._engine.request(req.rid), reason, _tokens(req), called)
            self._engine.kv_usage(self._kv_usage(), at=called)

    def paused(self, called: float, _result: None) -> None:
        """End what is under way: its result is not processed until the pause is over."""
        self._end_all()
        self.queue.pause(True, called)

    def _prefill(self, step: Step, batch: Any, decoding: dict[str, int]) -> None:
        for req, tokens, had in zip(batch.reqs, batch.extend_lens, batch.prefix_lens, strict=False):
            # SGLang ends a request whose grammar is bad by running a stub in its place.
            if req in self.queue.open and req not in self._running and not req.to_finish:
                self._running[req] = req.rid
                step.cached(req.rid, had)
            if req in self._running and req.rid not in decoding:
                step.schedule(req.rid, tokens)
                self._prefilled.append(req.rid)

    def _one_each(self, reqs: list[Any]) -> dict[str, int]:
        """Return a token for each request, but those ended or retracted since the launch."""
        tokens: dict[Any, int] = dict.fromkeys(map(self._running.get, reqs), 1)
        tokens.pop(None, None)
        return tokens

    def _count(self, open_: _Open, reqs: list[Any], result: Any) -> None:
        if self._had is None and not open_.outputs:
            open_.outputs = self._one_each(reqs)
            return
        accepted = self._speculates and result.num_correct_drafts_per_req_cpu
        verified = accepted and (result.speculative_num_draft_tokens or self._draft_tokens + 1)
        for i, req in enumerate(reqs):
            id_, tokens = self._running.get(req), _tokens(req) - self._had[i] if self._had else 1
            if id_ and tokens > 0:
                open_.outputs[id_] = open_.outputs.get(id_, 0) + tokens
                if accepted:
                    open_.step.schedule(id_, verified)
                    open_.step.draft(id_, verified - 1, min(accepted[i], verified - 1))

    def _remove(self, req: Any) -> bool:
        self._running.pop(req, None)
        return self.queue.open.pop(req, False) is not False

    def _end_all(self) -> None:
        for number in list(self._open):
            self._end(self._open.pop(number))

    def _end(self, open_: _Open) -> None:
        step, decoding, outputs = open_.step, open_.decoding, open_.outputs
        step.decode(decoding)
        if outputs != decoding:
            for id_ in dict(decoding.items() ^ outputs.items()):
                step.output(id_, outputs.get(id_, 0))
        for req, reason in open_.ended:
            if reason["type"] != "abort":
                step.finish(req.rid, reason["type"])
        step.end(at=open_.end)
        for req, reason in open_.ended:
            if reason["type"] == "abort":
                end(self._engine.request(req.rid), reason, _tokens(req), open_.end)

    def _find_limit(self, batch: Any) -> Cause | None:
        """Return what has kept the queue out of a batch.

        Admission keeps room for the tokens to come, so the cache's usage does not show this.
        """
        scheduler = self._scheduler
        if not scheduler.waiting_queue:
            return None
        if scheduler.prefill_admission_no_token:
            return "kv"
        running = scheduler.running_batch
        if running.batch_is_full:  # of slots or of KV, and admission has not been tried again
            seated = len(running.reqs) + (0 if batch is running else len(batch.reqs))
            return "kv" if seated < scheduler.get_admission_cap() else "slots"
        # A request that leaves clears that flag a pass before admission is tried.
        return self._limit if batch.forward_mode.is_decode() else None

    def _kv_usage(self) -> float:
        """Return the share that requests hold. What the radix cache could evict is free."""
        _, share = self._scheduler.pool_stats_observer.get_pool_stats().get_kv_token_stats()
        return min(max(float(share), 0.0), 1.0)


def _tokens(req: Any) -> int:
    """Return the tokens put out so far. Speculation may have run past a stop."""
    return len(req.output_ids) if req.finished_len is None else int(req.finished_len)
