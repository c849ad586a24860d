"""Remembers what is open, so that steps can be short and a loss can be made good."""

from collections.abc import Collection, Iterator
from itertools import islice
from time import monotonic
from typing import Any

from ._fingerprint import Fingerprinter
from ._lines import Line, known

# Ingest's own limit. Past it, the oldest request is given up.
MAX_OPEN = 1_000_000
# A short step depends on all the lines before it, so a restate now and then heals any bad line.
RESTATE_SECONDS = 10
MAX_RESTATED = 4096
# Keeps a restate's line far below ingest's limit on its size.
RESTATED_PER_LINE = 1000

_OF_THE_ENGINE = frozenset(("work", "status", "evidence", "tick"))
_ENDINGS = frozenset(("finish", "abort", "error", "reject", "end"))
_TIME = (float, int)
# Ingest's limit on a count.
_MAX_COUNT = 2**31 - 1


class Roster:
    """Follows every line, sent or not, on the writer's thread. A value may be of any type."""

    def __init__(self, ended_step: int) -> None:
        #: The lines that are to be sent.
        self.lines: list[Line] = []
        self.fingerprinter = Fingerprinter()
        self.forget(ended_step)

    def forget(self, ended_step: int) -> None:
        """Go on with nothing open."""
        self.running: set[str] = set()
        #: The serial number of the last step that has ended.
        self.ended_step = ended_step
        # Each is its arrival, with the further fields of a restate.
        self._open: dict[str, Line] = {}
        # Each short step gives every running sequence a token. Those are left out of its
        # "generated" while it runs, which keeps a step's cost apart from the size of its batch.
        self._short_steps = 0
        self._held: dict[str, tuple[int, Line]] = {}
        self._restate_at = 0.0

    def take(self, line: Line) -> None:
        """Take any line but a step. An ending waits for the step in its "after_step"."""
        type_ = line["type"]
        if type_ in _OF_THE_ENGINE:
            self.lines.append(line)
        elif type_ == "arrive":
            self.arrive(line)
        elif line["id"] not in self._open:
            pass  # late and repeated calls are normal
        elif type_ not in _ENDINGS:
            self._follow(line)
        elif (step := line.pop("after_step", 0)) > self.ended_step:
            self._held.setdefault(line["id"], (step, line))
        else:
            # A finish that waits for a step came first, so it wins.
            _, first = self._held.pop(line["id"], (0, line))
            self._end(first if first["type"] == "finish" else line)

    def arrive(self, line: Line) -> None:
        id_ = line["id"]
        if id_ in self._held:
            self._end(self._held.pop(id_)[1])
        if len(self._open) >= MAX_OPEN:
            self._end({"type": "end", "t": line["t"], "id": next(iter(self._open))})
        # A fingerprint is large, and of use only once.
        self._open.setdefault(id_, {**line, "fingerprint": None, "generated": 0})
        if "fingerprint" in line:
            self.fingerprinter.fill_in(line)
        self.lines.append(line)

    def evict(self, id_: str) -> None:
        if id_ in self.running:
            self.running.remove(id_)
            self._open[id_]["generated"] += self._short_steps

    def step(self, line: Line, serial: int, rows: dict[str, Line], batch: Collection[str]) -> None:
        """Take a step whose preempted are evicted. Each of the batch decodes, or has a row.

        Those that decode should be running. Then counting them shows whether any other sits idle.
        """
        running, open_ = self.running, self._open
        if decoding := len(batch) - sum(map(batch.__contains__, rows)):
            left_out = running.intersection(rows)
            if decoding + len(left_out) != len(running):
                if idle := running.difference(batch, rows):
                    line["idle"] = list(idle)
                    left_out.update(idle)
                if decoding + len(left_out) > len(running):  # some were not seen to start
                    for id_ in set(batch).difference(running, rows):
                        rows[id_] = {"id": id_, "scheduled": 1, "new": 1}
            line["decoding"] = len(running) - len(left_out)
            self._short_steps += 1
            for id_ in left_out:
                open_[id_]["generated"] -= 1
        for id_, row in rows.items():
            if "finish" in row:
                open_.pop(id_, None)
                running.discard(id_)
            elif id_ in open_:
                self._admit(id_, line["t_start"])["generated"] += _count(row.get("new"))
        if rows:
            line["requests"] = list(rows.values())
        self.lines.append(line)

        t = line["t_end"] if isinstance(line["t_end"], _TIME) else monotonic()
        if serial > self.ended_step:
            self.ended_step = serial
        if self._held:
            self.release(serial, t)
        if not self._restate_at:
            self._restate_at = t + RESTATE_SECONDS
        elif batch and t >= self._restate_at and len(open_) <= MAX_RESTATED:
            self.lines += self.restate(t)

    def phase(self, step: int, name: str, start: float, end: float) -> None:
        """Take a phase of a worker's. Those of one step share a line, if nothing is in between."""
        if not self.lines or self.lines[-1].get("step") != step:
            self.lines.append({"type": "work", "t": end, "step": step, "phases": []})
        self.lines[-1]["phases"].append({"name": name, "t_start": start, "t_end": end})

    def release(self, serial: int, t: float) -> None:
        """End the sequences that have waited for a step, which ended at t."""
        for id_ in [id_ for id_, (step, _) in self._held.items() if step <= serial]:
            _, ending = self._held.pop(id_)
            if isinstance(ending["t"], _TIME):
                ending["t"] = max(ending["t"], t)
            self._end(ending)

    def restate(self, t: float) -> Iterator[Line]:
        """Yield the lines that list every open sequence."""
        self._restate_at = t + RESTATE_SECONDS
        states = map(self._state, self._open.values())
        while len(part := list(islice(states, RESTATED_PER_LINE))) == RESTATED_PER_LINE:
            yield {"type": "restate", "t": t, "requests": part, "more": True}
        yield {"type": "restate", "t": t, "requests": part}

    def has_work(self, latest_step: int) -> bool:
        """Return whether a step is open, or the next is due."""
        # A request with a cause may wait for something outside the scheduler.
        ready = (s for s in islice(self._open.values(), MAX_RESTATED) if not s.get("cause"))
        return latest_step > self.ended_step or (
            latest_step > 0 and any("t_queued" in s or s["id"] in self.running for s in ready)
        )

    def _follow(self, line: Line) -> None:
        self.lines.append(line)
        sequence = self._open[line["id"]]
        match line["type"]:
            case "queued":
                sequence["t_queued"] = line["t"]
            case "output":
                sequence["generated"] += _count(line.get("new"))
                sequence["cause"] = None
            case "waiting":
                sequence["cause"] = line.get("cause")
            case "scheduled":
                self._admit(line["id"], line["t"])
            case "preempted":
                self.evict(line["id"])

    def _end(self, line: Line) -> None:
        if self._open.pop(line["id"], None):
            self.running.discard(line["id"])
            self.lines.append(line)

    def _admit(self, id_: str, t: float) -> Line:
        sequence = self._open[id_]
        sequence["cause"] = None
        if id_ not in self.running:
            self.running.add(id_)
            sequence["generated"] -= self._short_steps
            sequence.setdefault("t_scheduled", t)
        return sequence

    def _state(self, sequence: Line) -> Line:
        state = known(sequence)
        del state["type"]
        state["t_arrive"], state["running"] = state.pop("t"), state["id"] in self.running
        if state["running"]:
            state["generated"] += self._short_steps
        return state


def _count(value: Any) -> int:
    """Return what ingest counts for a value."""
    try:
        return int(value) if value and 0 <= value <= _MAX_COUNT and value == int(value) else 0
    except Exception:
        return 0
