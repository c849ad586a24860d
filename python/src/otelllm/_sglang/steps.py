"""Turns the scheduler's batches into steps. It runs on the writer's thread.

The overlap scheduler launches a batch before it processes the result of the one before. A GPU runs
the two in turn, so a step is a batch, from its scheduling to its result, and steps overlap.

On a CPU the launch blocks until the batch has run, and so holds up the tokens of the one before.
A step is then one pass of the loop: what one batch computes, and what the one before puts out.
Otherwise the time of a long prefill would fall in a step that has only decodes to show for it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._engine import Engine
from .._profiler import Profiler
from .._request import Cause, Request
from .._step import Step
from .common import end
from .roster import Ending, Roster


class Batch(NamedTuple):
    decoding: list[Any]
    #: Each request of a prefill, with its tokens in this batch and those before them.
    chunks: list[tuple[Any, int, int]]


class Result(NamedTuple):
    reqs: list[Any]
    #: The tokens that each has put out, or None for one each.
    tokens: list[int] | None
    #: With speculation, the draft tokens that each had accepted.
    accepted: list[int] | None
    #: The size of each draft, if the result says so.
    drafted: int | None
    endings: list[Ending]
    kv_usage: float


@dataclass(slots=True)
class _Open:
    step: Step
    #: The time of the latest that it has done.
    end: float
    #: Tokens by id: one for each that decodes, and those put out.
    decoding: dict[str, int] = field(default_factory=dict)
    outputs: dict[str, int] = field(default_factory=dict)
    broken_off: list[tuple[Request, Ending]] = field(default_factory=list)


class Steps:
    def __init__(self, engine: Engine, roster: Roster, draft_tokens: int, blocking: bool) -> None:
        self._engine, self._roster = engine, roster
        self._draft_tokens, self._blocking = draft_tokens, blocking
        self._profiler = Profiler()
        self._open: dict[int, _Open] = {}
        self._latest = 0
        self._retracted: list[Any] = []
        self._prefilled: list[str] = []  # by the latest batch, until its result is processed

    def started(
        self, number: int, batch: Batch, limit: Cause | None, began: float, scheduled: float
    ) -> None:
        roster = self._roster
        if self._blocking:
            self._end_all()
        step = self._engine.start_step(number=number, at=began)
        step.add_phase("schedule", began, scheduled)
        if limit:
            step.limit(limit)
        self._open[number] = new = _Open(step, scheduled, self._one_each(batch.decoding))
        self._latest = number
        for req in self._retracted:
            if req in roster.open:
                step.preempt(req.rid)
        self._retracted.clear()

        if self._blocking:
            # Their first output is yet to come, and until then a token would count as prompt.
            for id_ in new.decoding.keys() & self._prefilled:
                step.schedule(id_, 0)
        self._prefilled.clear()
        for req, tokens, before in batch.chunks:
            if req in roster.open and req not in roster.stubs and req.rid not in new.decoding:
                step.schedule(req.rid, tokens)
                self._prefilled.append(req.rid)
                if req not in roster.running:
                    roster.running[req] = req.rid
                    step.cached(req.rid, before)

        if self._profiler.is_due(number, number):
            # The profiler holds up the steps that overlap its own, too.
            for open_ in self._open.values():
                open_.step.profiled()

    def launched(self, at: float) -> None:
        self._open[self._latest].end = at

    def processed(self, number: int, result: Result, start: float, end: float) -> None:
        # The batch's own step has ended if the launch blocks, or if a pause came in between.
        owner = number if number in self._open else self._latest
        if owner not in self._open:
            self._open[owner] = _Open(self._engine.start_step(at=start), end)
        open_ = self._open[owner]
        open_.end = end
        # SGLang waits for the device and processes the result in one function.
        open_.step.add_phase("process" if self._blocking else "device_wait", start, end)
        open_.step.kv_usage(result.kv_usage)
        self._count(open_, result)
        for ending in result.endings:
            if request := self._roster.remove(ending.req):
                if ending.reason["type"] == "abort":
                    open_.broken_off.append((request, ending))
                else:
                    open_.step.finish(request, ending.reason["type"])
        if number == self._latest:
            self._prefilled.clear()
        if owner == number:
            self._end(self._open.pop(owner))

    def retracted(self, req: Any, at: float) -> None:
        if self._roster.running.pop(req, None) is None:
            return
        if self._roster.paused:
            self._roster.open[req].preempted(at=at)
        else:  # to make room for the batch that is being scheduled
            self._retracted.append(req)

    def paused(self, at: float) -> None:
        """End what is under way: its result is not processed until the pause is over."""
        self._end_all()
        self._roster.pause(True, at)

    def _one_each(self, reqs: list[Any]) -> dict[str, int]:
        """Return a token for each request, but those ended or retracted since the launch."""
        tokens: dict[Any, int] = dict.fromkeys(map(self._roster.running.get, reqs), 1)
        tokens.pop(None, None)
        return tokens

    def _count(self, open_: _Open, result: Result) -> None:
        if result.tokens is None and not open_.outputs:
            open_.outputs = self._one_each(result.reqs)
            return
        drafted = self._draft_tokens if result.drafted is None else result.drafted
        for i, req in enumerate(result.reqs):
            id_, tokens = self._roster.running.get(req), result.tokens[i] if result.tokens else 1
            if id_ and tokens > 0:
                open_.outputs[id_] = open_.outputs.get(id_, 0) + tokens
                if result.accepted:
                    open_.step.schedule(id_, drafted + 1)
                    open_.step.draft(id_, drafted, min(result.accepted[i], drafted))

    def _end_all(self) -> None:
        for open_ in self._open.values():
            self._end(open_)
        self._open.clear()

    def _end(self, open_: _Open) -> None:
        step, decoding, outputs = open_.step, open_.decoding, open_.outputs
        step.decode(decoding)
        if outputs != decoding:
            for id_ in dict(decoding.items() ^ outputs.items()):
                step.output(id_, outputs.get(id_, 0))
        step.end(at=open_.end)
        for request, ending in open_.broken_off:
            end(request, ending.reason, ending.tokens, open_.end)
