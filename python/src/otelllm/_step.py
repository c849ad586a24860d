"""The handle of a step."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TYPE_CHECKING, Literal

from ._lines import Line, known
from ._request import Cause, Outcome, Request, id_of
from ._stream import Stream

if TYPE_CHECKING:
    from ._engine import Engine


class Step:
    """One pass of the scheduler, from Engine.start_step. All that it reports counts when it ends.

    Its calls take a request or a request's id. Leaving its `with` block ends it, as failed after
    an exception. What becomes of the members of a failed step is for the engine to report.
    """

    __slots__ = ("_engine", "_line", "_rows", "_serial")

    def __init__(self, engine: "Engine", serial: int, number: int | None, start: float) -> None:
        self._engine: Engine | None = engine
        self._serial = serial
        self._line: Line = known({"type": "step", "t_start": start, "number": number})
        self._rows: dict[str, Line] = {}

    def schedule(self, request: Request | str, tokens: int) -> None:
        """Record the tokens computed for it: a chunk of its prompt, or its next one and a draft."""
        self._add(self._row(request), "scheduled", tokens)

    def output(self, request: Request | str, tokens: int = 1) -> None:
        """Record the tokens that it puts out."""
        self._add(self._row(request), "new", tokens)

    def decode(self, requests: Iterable[Request | str]) -> None:
        """Record that each of a batch computes one token and puts out one.

        A call of schedule or output for a member takes the place of that 1. This is far cheaper
        than a call for each member, and cheapest with a dict whose keys are the ids.
        """
        batch = self._line.setdefault("batch", {})
        if type(requests) is dict and type(next(iter(requests), "")) is str:
            batch.update(requests)
        else:
            with suppress(TypeError):
                batch.update({r.id if type(r) is Request else id_of(r): 1 for r in requests})

    def decode_rest(self) -> None:
        """Record that each running request computes one token and puts out one, at no cost each.

        That leaves out those that the step schedules, gives an output, preempts or passes over. A
        request runs from the step that first schedules it until it is preempted or ends.
        """
        self._line["rest"] = True

    def pass_over(self, request: Request | str) -> None:
        """Record that a running request sits the step out, and so is not among the rest."""
        self._line.setdefault("passed_over", []).append(id_of(request))

    def cached(self, request: Request | str, tokens: int) -> None:
        """Record how much of its prompt the prefix cache held at admission. Report 0 too."""
        self._row(request)["cached"] = tokens

    def transferred(self, request: Request | str, tokens: int) -> None:
        """Record how much of its prompt came with its KV from elsewhere, at admission."""
        self._row(request)["transferred"] = tokens

    def draft(self, request: Request | str, proposed: int, accepted: int) -> None:
        """Record its speculative draft, and how much of that was accepted."""
        self._row(request).update(draft=proposed, accepted=accepted)

    def finish(
        self, request: Request | str, outcome: Outcome = "stop", *, reason: str | None = None
    ) -> None:
        """Record that it ran to its end. `reason` is the engine's own word for that."""
        row = self._row(request)
        row["finish"] = outcome if isinstance(outcome, str) and outcome else repr(type(outcome))
        if reason is not None:
            row["finish_reason"] = reason

    def preempt(self, request: Request | str) -> None:
        """Record that the step evicted it. Scheduling it again resumes it."""
        self._line.setdefault("preempted", []).append(id_of(request))

    def limit(self, cause: Cause) -> None:
        """Record what stopped the step from admitting more of the queue: "slots" or "kv"."""
        self._line["limit"] = cause

    def kv_usage(self, share: float) -> None:
        """Record the share of the KV cache in use, from 0 to 1."""
        self._line["kv_usage"] = share

    def lookups(
        self, cache: Literal["prefix", "external", "multimodal"], queries: int, hits: int
    ) -> None:
        """Add to what was sought and found in a cache: tokens, or for "multimodal" items."""
        name = "mm" if cache == "multimodal" else cache
        self._add(self._line, f"{name}_queries", queries)
        self._add(self._line, f"{name}_hits", hits)

    def cache_reset(self) -> None:
        """Record that the prefix cache was emptied before this step."""
        self._line["cache_reset"] = True

    def swapped(self, requests: int, share: float) -> None:
        """Record how many requests are swapped out, and the share of that memory in use."""
        self._line.update(swapped=requests, swap_usage=share)

    @contextmanager
    def phase(self, name: str, *, rank: int | None = None) -> Iterator[None]:
        """Time a part of the step, such as "schedule", "forward" or "sample"."""
        start = monotonic()
        try:
            yield
        finally:
            self.add_phase(name, start, monotonic(), rank=rank)

    def add_phase(self, name: str, start: float, end: float, *, rank: int | None = None) -> None:
        """Record a phase that is over. `rank` is the worker that ran it."""
        phase = known({"name": name, "t_start": start, "t_end": end, "rank": rank})
        self._line.setdefault("phases", []).append(phase)

    def operator(self, name: str, seconds: float) -> None:
        """Record the time that a profiler found in one operator or kernel."""
        self._line.setdefault("operators", []).append({"name": name, "seconds": seconds})

    def profiled(self) -> None:
        """Record that a profiler slowed the step, so that it is not taken for a stall."""
        self._line["profiled"] = True

    def fail(self, error_type: str) -> None:
        """Record that the step failed. Give a class such as "out_of_memory", never a message."""
        self._line["error"] = error_type

    def end(self, *, at: float | None = None) -> None:
        """End the step. Later calls are ignored."""
        engine, line, rows = self._engine, self._line, self._rows
        if engine is not None:
            self._engine, self._line, self._rows = None, {}, {}
            line["t_end"] = monotonic() if at is None else at
            engine._send((_report, engine._stream, line, self._serial, rows))

    def __enter__(self) -> "Step":
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is not None and issubclass(kind, Exception):
            self._line.setdefault("error", kind.__name__)
        self.end()

    def _row(self, request: Request | str) -> Line:
        id_ = request.id if type(request) is Request else id_of(request)
        return self._rows.get(id_) or self._rows.setdefault(id_, {"id": id_})

    @staticmethod
    def _add(fields: Line, name: str, count: int) -> None:
        try:
            fields[name] = fields.get(name, 0) + count
        except Exception:
            fields[name] = -1  # ingest refuses this, and counts it


def _report(stream: Stream, line: Line, serial: int, rows: dict[str, Line]) -> None:
    """Make the line of a step, on the writer's thread. It takes out the fields that are ours."""
    roster = stream.roster
    if stream.is_worker:
        roster.ended_step = serial
        inside = {name: line[name] for name in ("phases", "operators", "profiled") if name in line}
        if "number" in line:
            roster.take({"type": "work", "t": line["t_end"], "step": line["number"]} | inside)
        return
    for id_ in line.get("preempted", ()):
        roster.evict(id_)
    batch, passed_over = line.pop("batch", {}), line.pop("passed_over", ())
    for id_ in batch.keys() - roster.running | batch.keys() & rows.keys():
        rows[id_] = {"id": id_, "scheduled": 1, "new": 1} | rows.get(id_, {})
    if line.pop("rest", False):
        rest = roster.running.difference(passed_over) if passed_over else roster.running
        batch = rest.union(batch) if batch else rest
        for id_ in batch.intersection(rows):
            if "scheduled" not in rows[id_] and "new" not in rows[id_]:
                rows[id_].update(scheduled=1, new=1)
    roster.step(line, serial, rows, batch)
