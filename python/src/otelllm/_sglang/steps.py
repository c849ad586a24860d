"""Turns the scheduler's batches into steps. It runs on the writer's thread.

The overlap scheduler launches a batch before it processes the result of the one before. A GPU runs
the two in turn, so a step is a batch, from its scheduling to its result, and steps overlap.

On a CPU the launch blocks until the batch has run, and so holds up the tokens of the one before.
A step is then one pass of the loop: what one batch computes, and what the one before puts out.
Otherwise the time of a long prefill would fall in a step that has only decodes to show for it.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._engine import Engine
from .._request import Request
from .._step import Step
from .requests import end
from .roster import Ending, Roster


class Batch(NamedTuple):
    decoding: list[Any]
    #: Each request of a prefill, with its tokens in this batch and those before them.
    chunks: list[tuple[Any, int, int]]


class Result(NamedTuple):
    reqs: list[Any]
    #: The tokens that each request has put out so far.
    tokens: list[int]
    endings: list[Ending]
    #: With speculation: each request's accepted draft tokens, and how many tokens each verified.
    accepted: list[int] | None
    verified: int | None
    kv_usage: float


@dataclass(slots=True)
class _Open:
    step: Step
    #: The time of the latest that it has done.
    end: float
    decoding: dict[str, None] = field(default_factory=dict)
    outputs: Counter[str] = field(default_factory=Counter)
    broken_off: list[tuple[Request, Ending]] = field(default_factory=list)
    #: False if it ran only for health checks, or to keep in step with other ranks.
    has_members: bool = False


class Steps:
    def __init__(self, engine: Engine, roster: Roster, draft_tokens: int, *, blocking: bool) -> None:
        self._engine, self._roster = engine, roster
        self._draft_tokens, self._blocking = draft_tokens, blocking
        self._open: dict[int, _Open] = {}
        self._latest = 0
        self._retracted: list[Any] = []

    def started(self, number: int, batch: Batch, began: float, scheduled: float) -> None:
        if self._blocking:
            self._end_all()
        step, sequences = self._engine.start_step(number=number, at=began), self._roster.open
        self._open[number] = new = _Open(step, scheduled)
        self._latest = number
        step.add_phase("schedule", began, scheduled)
        for req in self._retracted:
            if req in sequences:
                step.preempt(req.rid)
                new.has_members = True
        self._retracted.clear()

        for req in batch.decoding:
            if sequence := sequences.get(req):
                new.decoding[req.rid] = None
                if self._blocking and sequence.prefilling:
                    step.schedule(req.rid, 0)  # before its first output, a token counts as prompt
        for req, tokens, before in batch.chunks:
            if (sequence := sequences.get(req)) and req.rid not in new.decoding:
                step.schedule(req.rid, tokens)
                new.has_members = True
                if not sequence.admitted:
                    self._roster.admit(req)
                    step.cached(req.rid, before)

    def profiled(self) -> None:
        """Note that the latest batch runs under the profiler, which delays all that are open."""
        for open_ in self._open.values():
            open_.step.profiled()

    def launched(self, start: float, end: float) -> None:
        latest = self._open[self._latest]
        latest.step.add_phase("forward", start, end)
        latest.end = end

    def processed(self, number: int, result: Result, start: float, end: float) -> None:
        # The batch's own step has ended if the launch blocks, or if a pause came in between.
        owner = number if number in self._open else self._latest
        if owner not in self._open:
            self._open[owner] = _Open(self._engine.start_step(at=start), end)
        open_ = self._open[owner]
        open_.end = end
        open_.step.add_phase("process" if self._blocking else "device_wait", start, end)
        open_.step.kv_usage(result.kv_usage)
        self._count(open_, result)
        for ending in result.endings:
            if sequence := self._roster.remove(ending.req):
                open_.has_members = True
                if ending.reason["type"] == "abort":
                    open_.broken_off.append((sequence.request, ending))
                else:
                    open_.step.finish(sequence.request, ending.reason["type"])
        if owner == number:
            self._end(self._open.pop(owner))

    def retracted(self, req: Any, at: float) -> None:
        if sequence := self._roster.open.get(req):
            sequence.admitted = False
            if self._roster.paused:
                sequence.request.preempted(at=at)
            else:  # to make room for the batch that is being scheduled
                self._retracted.append(req)

    def paused(self, at: float) -> None:
        """End what is under way: its result is not processed until the pause is over."""
        self._end_all()
        self._roster.pause(True, at)

    def _count(self, open_: _Open, result: Result) -> None:
        totals = {ending.req: ending.tokens for ending in result.endings}
        proposed = result.verified - 1 if result.verified else self._draft_tokens
        for i, req in enumerate(result.reqs):
            # A request that has ended or been retracted since the launch gets nothing.
            sequence, total = self._roster.open.get(req), totals.get(req, result.tokens[i])
            if sequence and total > sequence.tokens:
                open_.outputs[req.rid] += total - sequence.tokens
                sequence.tokens, sequence.prefilling = total, False
                if result.accepted:
                    open_.step.schedule(req.rid, proposed + 1)
                    open_.step.draft(req.rid, proposed, min(result.accepted[i], proposed))

    def _end_all(self) -> None:
        for open_ in self._open.values():
            self._end(open_)
        self._open.clear()

    def _end(self, open_: _Open) -> None:
        step, decoding, outputs = open_.step, open_.decoding, open_.outputs
        step.decode(decoding)
        for id_ in decoding.keys() - outputs.keys():
            step.output(id_, 0)
        for id_, tokens in outputs.items():
            if tokens != 1 or id_ not in decoding:
                step.output(id_, tokens)
        if open_.has_members or decoding or outputs:
            step.end(at=open_.end)
        for request, ending in open_.broken_off:
            end(request, ending.reason, ending.tokens, open_.end)
