"""Turns notes into lines of the event format, and remembers what is open."""

import json
import re
from itertools import chain
from typing import Any

from ._notes import Ending, Note, Sequence, Snapshot, Step

# vLLM names the sequences of a request with n > 1 "0_ID", "1_ID" and so on.
_SIBLING = re.compile(r"(\d{1,6})_(.+)", re.ASCII | re.DOTALL)

# Longer than any valid trace header. They come from clients.
_MAX_HEADER = 512

# Finish reasons of vLLM that the format reports by a line of that type, not in a row.
_OWN_LINE = ("abort", "error")


def line(type_: str, t: float, **fields: object) -> str:
    """Return a line about one moment."""
    return json.dumps({"type": type_, "t": round(t, 6), **fields}, separators=(",", ":")) + "\n"


class Ledger:
    """Follows every note, sent or not, so that it can restate the open sequences at any time."""

    def __init__(self) -> None:
        # Beside each sequence is its row for a plain decode step, which most rows are.
        self._open: dict[str, tuple[Sequence, str]] = {}
        self._kv_usage: float | None = None

    def apply(self, note: Note) -> list[str]:
        """Take a note in, and return its lines."""
        match note:
            case Step():
                return self._step(note)
            case Ending():
                return self._end(note.t, note.ids, "error" if note.failed else "abort")
            case Sequence():
                self._remember(note)
                return [
                    line("arrive", note.arrived, **_arrival(note)),
                    line("queued", note.queued or note.arrived, id=note.id),
                ]
            case Snapshot():
                self._open.clear()
                for sequence in note.sequences:
                    self._remember(sequence)
                return [line("lost", note.t, lines=note.lost), self.restate(note.t)]

    def restate(self, t: float) -> str:
        """Return the line that lists every open sequence."""
        self._kv_usage = None
        return line("restate", t, requests=[_state(s) for s, _ in self._open.values()])

    def _remember(self, sequence: Sequence) -> None:
        row = f'{{"id":{json.dumps(sequence.id)},"scheduled":1,"new":1}}'
        self._open[sequence.id] = sequence, row

    def _end(self, t: float, ids: list[str] | None, type_: str) -> list[str]:
        ended = list(self._open) if ids is None else ids
        return [line(type_, t, id=id_) for id_ in ended if self._open.pop(id_, None)]

    def _step(self, step: Step) -> list[str]:
        plan = step.plan
        # An engine that waits for remote KV blocks spins through empty steps.
        busy = plan.scheduled or plan.preempted or any(step.outputs) or any(step.prefix or ())
        if not busy and step.kv_usage == self._kv_usage:
            return []
        self._kv_usage = step.kv_usage
        for id_ in plan.preempted:
            if id_ in self._open:
                self._open[id_][0].running = False
        for id_ in plan.admitted.keys() & self._open.keys():
            sequence = self._open[id_][0]
            sequence.running = True
            if sequence.scheduled is None and sequence.queued is not None:
                sequence.scheduled = plan.t

        endings: list[str] = []
        rows = ",".join(self._rows(step, endings))
        more = f',"preempted":{json.dumps(plan.preempted)}' if plan.preempted else ""
        if step.prefix:
            more += f',"prefix_queries":{step.prefix[0]},"prefix_hits":{step.prefix[1]}'
        return [
            f'{{"type":"step","t_start":{plan.t:.6f},"t_end":{step.t:.6f},"requests":[{rows}],'
            f'"running":{step.running},"waiting":{step.waiting},'
            f'"kv_usage":{min(max(step.kv_usage, 0.0), 1.0)}{more}}}\n',
            *endings,
        ]

    def _rows(self, step: Step, endings: list[str]) -> list[str]:
        rows = []
        unanswered, admitted, drafts = step.plan.scheduled.copy(), step.plan.admitted, step.drafts
        for output in chain.from_iterable(step.outputs):
            id_ = output.request_id
            entry = self._open.get(id_)
            if entry is None:
                continue
            new, scheduled = len(output.new_token_ids), unanswered.pop(id_, 0)
            entry[0].generated += new
            plain = new == scheduled == 1 and output.finish_reason is None
            if plain and id_ not in admitted and id_ not in drafts:
                rows.append(entry[1])
            else:
                rows.append(self._row(step, id_, scheduled, output, endings))
        rows += [self._row(step, id_, n, None, endings) for id_, n in unanswered.items()]
        return rows

    def _row(self, step: Step, id_: str, scheduled: int, output: Any, endings: list[str]) -> str:
        row = f'{{"id":{json.dumps(id_)},"scheduled":{scheduled}'
        if id_ in step.plan.admitted:
            row += f',"cached":{step.plan.admitted[id_]}'
        if output is None:
            return row + "}"
        row += f',"new":{len(output.new_token_ids)}'
        if id_ in step.drafts:
            row += ',"draft":{},"accepted":{}'.format(*step.drafts[id_])
        if output.finish_reason is None:
            return row + "}"
        reason = str(output.finish_reason)
        if reason in _OWN_LINE:
            endings += self._end(step.t, [id_], reason)
            return row + "}"
        del self._open[id_]
        return row + (',"finish":"length"}' if reason == "length" else ',"finish":"stop"}')


def _arrival(sequence: Sequence) -> dict[str, object]:
    fields: dict[str, object] = {
        "id": sequence.id,
        "prompt_tokens": sequence.prompt_tokens,
        "max_tokens": sequence.max_tokens,
        "lora": sequence.lora,
    }
    if sibling := _SIBLING.fullmatch(sequence.id):
        # The scheduler is not told n, so this is the least that it can be.
        fields.update(parent=sibling[2], n=max(2, int(sibling[1]) + 1))
    for name in ("traceparent", "tracestate"):
        if 0 < len(value := sequence.trace_headers.get(name, "")) <= _MAX_HEADER:
            fields[name] = value
    return fields


def _state(sequence: Sequence) -> dict[str, object]:
    times = {
        "t_arrive": sequence.arrived,
        "t_queued": sequence.queued,
        "t_scheduled": sequence.scheduled,
    }
    return {
        **_arrival(sequence),
        **{name: round(t, 6) for name, t in times.items() if t is not None},
        "generated": sequence.generated,
        "running": sequence.running,
    }
