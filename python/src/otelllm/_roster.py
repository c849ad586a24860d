"""Turns the handles' notes into lines of the event format, and remembers what is open.

A note is a line, with some fields that never leave the process: a step's `rows`, `batch`,
`vouched`, `rest`, `passed_over` and `serial`, and the `after_step` of an ending that waits for the
steps then open. A note's values are the engine's own, and may be of any type.

A step that is `vouched` for has a row for each member of its batch that is not running: one that
is new, back from preemption, or ended. That spares it any work for each of the others.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from time import monotonic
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
_OF_THE_ENGINE = frozenset(("status", "evidence", "tick"))
# Ingest's limit on a count.
_MAX_COUNT = 2**31 - 1


def known(fields: Line) -> Line:
    """Return the fields that have a value."""
    return {name: value for name, value in fields.items() if value is not None}


def _count(value: Any) -> int:
    """Return what ingest counts for a value."""
    try:
        return int(value) if 0 <= value <= _MAX_COUNT and value == int(value) else 0
    except Exception:
        return 0


@dataclass(slots=True)
class _Sequence:
    arrival: Line
    generated: int = 0  # less Roster._short_steps, while it runs
    queued: float | None = None
    scheduled: float | None = None
    cause: str | None = None


class Roster:
    """Follows every note, sent or not, so that it can restate the open sequences at any time."""

    def __init__(self, ended_step: int, is_worker: bool = False) -> None:
        #: Rises with each step and each output.
        self.progress = 0
        self._is_worker = is_worker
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
        if self._is_worker:
            self._work(line, lines)
        elif type_ == "step":
            self._step(line, lines)
        elif type_ == "arrive":
            self._arrive(line, lines)
        elif type_ in _OF_THE_ENGINE:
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
        if not self._is_worker:
            yield {"type": "restate", "t": t, "requests": part}

    def has_work(self, latest_step: int) -> bool:
        """Return whether a step is open, or the next is due."""
        # A request with a cause may wait for something outside the scheduler.
        sequences = islice(self._open.items(), MAX_RESTATED)
        return latest_step > self._ended_step or (
            latest_step > 0
            and any(not s.cause and (s.queued or id_ in self._running) for id_, s in sequences)
        )

    def release_all(self, lines: list[Line]) -> None:
        """Append the endings that still wait for a step."""
        while self._held:
            self._end(self._held.popitem()[1][1], lines)

    def _work(self, line: Line, lines: list[Line]) -> None:
        """Take a worker's note. It has no requests, and says only its part of each step."""
        if line["type"] == "step":
            self._ended_step = line["serial"]
            inside = {n: line[n] for n in ("phases", "operators", "profiled") if n in line}
            line = {"type": "work", "t": line["t_end"], "step": line.get("number")} | inside
        if line.get("step") is not None:
            self.progress += 1
            lines.append(line)
        elif line["type"] == "evidence":
            lines.append(line)

    def _arrive(self, line: Line, lines: list[Line]) -> None:
        id_ = line["id"]
        if id_ in self._held:
            self._end(self._held.pop(id_)[1], lines)
        if len(self._open) >= MAX_OPEN:
            self._end({"type": "end", "t": line["t"], "id": next(iter(self._open))}, lines)
        if id_ not in self._open:
            self._open[id_] = sequence = _Sequence(line.copy())
            sequence.arrival.pop("fingerprint", None)  # it is large, and of use only once
        lines.append(line)

    def _follow(self, sequence: _Sequence, line: Line) -> None:
        match line["type"]:
            case "queued":
                sequence.queued = line["t"]
            case "output":
                sequence.generated += _count(line.get("new", 0))
                sequence.cause = None
                self.progress += 1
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
        vouched, rest = line.pop("vouched", False), line.pop("rest", False)
        passed_over = line.pop("passed_over", ())
        for id_ in line.get("preempted", ()):
            self._evict(id_)
        if rest:
            self._decode_rest(line, rows, batch or (), passed_over)
        elif batch:
            self._decode_batch(line, rows, batch, vouched)
        for id_, row in rows.items():
            if "finish" in row:
                self._open.pop(id_, None)
                self._running.discard(id_)
            elif sequence := self._open.get(id_):
                self._admit(id_, line["t_start"])
                sequence.generated += _count(row.get("new", 0))
        if rows:
            line["requests"] = list(rows.values())
        lines.append(line)

        self.progress += 1
        t = line["t_end"] if isinstance(line["t_end"], float | int) else monotonic()
        self._ended_step = max(self._ended_step, serial)
        if self._held:
            for id_ in [id_ for id_, (step, _) in self._held.items() if step <= serial]:
                ending = self._held.pop(id_)[1]
                if isinstance(ending["t"], float | int):
                    ending["t"] = max(ending["t"], t)
                self._end(ending, lines)
        if self._restate_at is None:
            self._restate_at = t + RESTATE_SECONDS
        elif (batch or rest) and t >= self._restate_at and len(self._open) <= MAX_RESTATED:
            lines.extend(self.restate(t))

    def _decode_batch(
        self, line: Line, rows: dict[str, Line], batch: Collection[str], vouched: bool
    ) -> None:
        running, unnamed = self._running, len(batch)
        for id_, row in rows.items():
            if id_ in batch:
                unnamed -= 1
                row.setdefault("scheduled", 1)
                row.setdefault("new", 1)
        named, idle = running.intersection(rows), set()
        # If every member without a row is running, equal counts show that none sits idle.
        if not vouched or unnamed != len(running) - len(named):
            idle = running.difference(batch).difference(rows)
            if unnamed > len(running) - len(named) - len(idle):
                joined = [id_ for id_ in batch if id_ not in running and id_ not in rows]
                rows.update({id_: {"id": id_, "scheduled": 1, "new": 1} for id_ in joined})
        self._shorten(line, named, idle)

    def _decode_rest(
        self, line: Line, rows: dict[str, Line], batch: Iterable[str], passed_over: Iterable[str]
    ) -> None:
        idle = self._running.intersection(passed_over)
        for id_ in batch:
            rows[id_] = {"id": id_, "scheduled": 1, "new": 1} | rows.get(id_, {})
        named = self._running.intersection(rows)
        for id_ in named - idle:
            if "scheduled" not in rows[id_] and "new" not in rows[id_]:
                rows[id_].update(scheduled=1, new=1)
        self._shorten(line, named, idle - named)

    def _shorten(self, line: Line, named: set[str], idle: set[str]) -> None:
        """Say that the running sequences decode, but for those that have a row or are idle."""
        if decoding := len(self._running) - len(named) - len(idle):
            line["decoding"] = decoding
            if idle:
                line["idle"] = list(idle)
            self._short_steps += 1
            for id_ in (*named, *idle):
                self._open[id_].generated -= 1

    def _state(self, id_: str) -> Line:
        sequence, running = self._open[id_], id_ in self._running
        state = sequence.arrival | known(
            {
                "t_queued": sequence.queued,
                "t_scheduled": sequence.scheduled,
                "cause": sequence.cause,
            }
        )
        del state["type"]
        state["t_arrive"], state["running"] = state.pop("t"), running
        state["generated"] = sequence.generated + (self._short_steps if running else 0)
        return state
