"""Turns the handles' notes into lines of the event format, and remembers what is open.

A note is a line, with some fields that never leave the process: a step's `rows`, `batch`,
`vouched` and `serial`, and the `after_step` of an ending that waits for the steps then open.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

Line = dict[str, Any]

# Ingest's own limit. Past it, the oldest request is given up.
MAX_OPEN = 1_000_000
# A short step depends on all the lines before it, so a restate now and then heals any bad line.
RESTATE_SECONDS = 10
MAX_RESTATED = 4096
# Keeps a restate's line far below ingest's limit on its size.
RESTATED_PER_LINE = 1000

_ENDINGS = frozenset(("finish", "abort", "error", "reject", "end"))


def known(fields: Line) -> Line:
    """Return the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(slots=True)
class _Sequence:
    arrival: Line
    generated: int  # less Roster._short_steps, while it runs
    queued: float | None = None
    scheduled: float | None = None
    cause: str | None = None


class Roster:
    """Follows every note, sent or not, so that it can restate the open sequences at any time."""

    def __init__(self, ended_step: int) -> None:
        self._open: dict[str, _Sequence] = {}
        self._running: set[str] = set()
        # Each short step gives every running sequence a token. Counting the steps
        # in place of the tokens keeps a step's cost apart from the size of its batch.
        self._short_steps = 0
        self._ended_step = ended_step
        self._held: dict[str, tuple[int, Line]] = {}
        self._restate_at: float | None = None

    def apply(self, line: Line, lines: list[Line]) -> None:
        """Take a note in, and append its lines."""
        type_ = line["type"]
        if type_ == "step":
            self._step(line, lines)
        elif type_ == "arrive":
            self._arrive(line, lines)
        elif type_ in ("status", "evidence"):
            lines.append(line)
        elif (sequence := self._open.get(line["id"])) is None:
            pass  # late and repeated calls are normal
        elif type_ not in _ENDINGS:
            self._follow(sequence, line)
            lines.append(line)
        elif (step := line.pop("after_step", 0)) > self._ended_step:
            self._held.setdefault(line["id"], (step, line))
        else:
            # A finish that waits for a step came first, so it wins.
            _, first = self._held.pop(line["id"], (0, line))
            self._end(first if first["type"] == "finish" else line, lines)

    def restate(self, t: float) -> Iterator[Line]:
        """Yield the lines that list every open sequence."""
        self._restate_at = t + RESTATE_SECONDS
        states = map(self._state, self._open)
        while len(part := list(islice(states, RESTATED_PER_LINE))) == RESTATED_PER_LINE:
            yield {"type": "restate", "t": t, "requests": part, "more": True}
        yield {"type": "restate", "t": t, "requests": part}

    def release_all(self, lines: list[Line]) -> None:
        """Append the endings that still wait for a step."""
        while self._held:
            self._end(self._held.popitem()[1][1], lines)

    def _arrive(self, line: Line, lines: list[Line]) -> None:
        id_ = line["id"]
        if id_ in self._held:
            self._end(self._held.pop(id_)[1], lines)
        if len(self._open) >= MAX_OPEN:
            self._end({"type": "end", "t": line["t"], "id": next(iter(self._open))}, lines)
        if id_ not in self._open:
            self._open[id_] = _Sequence(line, line.get("prior_tokens", 0))
        lines.append(line)

    def _follow(self, sequence: _Sequence, line: Line) -> None:
        match line["type"]:
            case "queued":
                sequence.queued = line["t"]
            case "output":
                sequence.generated += max(0, line.get("new", 0))
                sequence.cause = None
            case "waiting":
                sequence.cause = line.get("cause")
            case "scheduled":
                self._admit(line["id"], line["t"])
            case "preempted":
                self._evict(line["id"])

    def _end(self, line: Line, lines: list[Line]) -> None:
        if self._open.pop(line["id"], None):
            self._running.discard(line["id"])
            lines.append(line)

    def _admit(self, id_: str, t: float) -> None:
        sequence = self._open[id_]
        sequence.cause = None
        if id_ not in self._running:
            self._running.add(id_)
            sequence.generated -= self._short_steps
            if sequence.scheduled is None:
                sequence.scheduled = t

    def _evict(self, id_: str) -> None:
        if id_ in self._running:
            self._running.remove(id_)
            self._open[id_].generated += self._short_steps

    def _step(self, line: Line, lines: list[Line]) -> None:
        rows, batch, serial = line.pop("rows"), line.pop("batch", None), line.pop("serial")
        vouched = line.pop("vouched", False)
        for id_ in line.get("preempted", ()):
            self._evict(id_)
        if batch:
            self._shorten(line, rows, batch, vouched)
        for id_, row in rows.items():
            if id_ not in self._open:
                continue
            if "finish" in row:
                del self._open[id_]
                self._running.discard(id_)
            else:
                self._admit(id_, line["t_start"])
                self._open[id_].generated += max(0, row.get("new", 0))
        if rows:
            line["requests"] = list(rows.values())
        lines.append(line)

        t = line["t_end"]
        self._ended_step = max(self._ended_step, serial)
        if self._held:
            for id_ in [id_ for id_, (step, _) in self._held.items() if step <= serial]:
                ending = self._held.pop(id_)[1]
                self._end(ending | {"t": max(ending["t"], t)}, lines)
        if self._restate_at is None:
            self._restate_at = t + RESTATE_SECONDS
        elif batch and t >= self._restate_at and len(self._open) <= MAX_RESTATED:
            lines.extend(self.restate(t))

    def _shorten(
        self, line: Line, rows: dict[str, Line], batch: Collection[str], vouched: bool
    ) -> None:
        """Say only how the step differs from one in which every running sequence decodes."""
        running, unnamed = self._running, len(batch)
        others = []  # the running sequences that the short form does not cover
        for id_, row in rows.items():
            if id_ in running:
                others.append(id_)
            if id_ in batch:
                unnamed -= 1
                row.setdefault("scheduled", 1)
                row.setdefault("new", 1)
        # If every member without a row is running, equal counts show that none sits idle.
        if not vouched or unnamed != len(running) - len(others):
            idle = running.difference(batch).difference(rows)
            others += idle
            if unnamed > len(running) - len(others):
                joined = [id_ for id_ in batch if id_ not in running and id_ not in rows]
                rows.update({id_: {"id": id_, "scheduled": 1, "new": 1} for id_ in joined})
            if idle and len(others) < len(running):
                line["idle"] = list(idle)
        if len(others) < len(running):
            line["decoding"] = len(running) - len(others)
            self._short_steps += 1
            for id_ in others:
                self._open[id_].generated -= 1

    def _state(self, id_: str) -> Line:
        sequence, running = self._open[id_], id_ in self._running
        state = sequence.arrival.copy()
        del state["type"]
        state["t_arrive"], state["running"] = state.pop("t"), running
        state["generated"] = sequence.generated + (self._short_steps if running else 0)
        if sequence.queued is not None:
            state["t_queued"] = sequence.queued
        if sequence.scheduled is not None:
            state["t_scheduled"] = sequence.scheduled
        if sequence.cause is not None:
            state["cause"] = sequence.cause
        return state
