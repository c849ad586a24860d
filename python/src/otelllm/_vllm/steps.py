"""Makes the lines of the scheduler's queue and steps. This runs later, on the writer's thread."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from .._hooks import blame
from .._lines import Line
from .._roster import Roster
from .requests import arrival, fingerprint, word

# vLLM names the sequences of a request with n > 1 "0_ID", "1_ID" and so on.
_SIBLING = re.compile(r"(\d{1,6})_(.+)", re.ASCII | re.DOTALL)


class Steps:
    def __init__(self, roster: Roster, caches: bool) -> None:
        self._roster, self._caches = roster, caches
        self._last_end, self._kv_usage = 0.0, -1.0

    def queued(self, request: Any, at: float) -> None:
        line = arrival(request, at, request.num_prompt_tokens)
        if self._caches and (found := fingerprint(request)):
            line["fingerprint"] = found
        # The scheduler is not told n, so this is the least that it can be. A frontend corrects it.
        if sibling := _SIBLING.fullmatch(line["id"]):
            line.update(parent=sibling[2], index=int(sibling[1]), n=max(2, int(sibling[1]) + 1))
        self._roster.arrive(line)
        self._roster.take({"type": "queued", "t": at, "id": line["id"]})

    def idled(self, end: float, kv_usage: float, stats: Any = None) -> None:
        """Report what changed outside any step. Waiting for remote KV, vLLM spins through these."""
        line = {"type": "step", "t_start": end, "t_end": end}
        before, lookups = self._kv_usage, self._add_caches(line, kv_usage, stats)
        if lookups:
            self._roster.step(line, 0, {}, ())
        elif kv_usage != before:
            self._roster.take({"type": "status", "t": end, "kv_usage": line["kv_usage"]})

    def encoded(self, step: Line, end: float, requests: Collection[str]) -> None:
        """A worker only launches the encoder, so it gets all the step's time on the device."""
        start = max(step["phases"][0]["t_end"], self._last_end)
        self._roster.take(blame("encoder", start, end, requests))

    def ended(
        self,
        planned: tuple[Line, dict[str, Line]],
        end: float,
        kv_usage: float,
        stats: Any,
        members: dict[str, int],
        tokens: int,
        last: Iterable[tuple[Any, bool]],
        silent: Iterable[str],
    ) -> None:
        """Report a step, and then the requests that it stops unfinished.

        `last` has each output with a finish reason, and whether its request stays open. `silent`
        are the members with no output. Any other has one token, unless it has a row.
        """
        line, rows = planned
        line["t_end"], self._last_end = end, end if members else self._last_end
        self._add_caches(line, kv_usage, stats)
        for id_ in line.get("preempted", ()):
            self._roster.evict(id_)
        for row in rows.values():
            tokens -= row["scheduled"] - 1
        if tokens != len(members):
            for id_, scheduled in members.items():
                if scheduled != 1 and id_ not in rows:
                    rows[id_] = {"id": id_, "scheduled": scheduled, "new": 1}
        for id_ in silent:
            row = rows.setdefault(id_, {"id": id_, "scheduled": 1})
            row["new"] = 0
            if "draft" in row:
                del row["draft"], row["accepted"]
        stopped = []
        for output, stays_open in last:
            id_, reason = output.request_id, word(output.finish_reason)
            if id_ in members:
                rows.setdefault(id_, {"id": id_, "scheduled": 1})["new"] = len(output.new_token_ids)
            if stays_open:
                stopped.append({"type": "waiting", "t": end, "id": id_, "cause": "client"})
            elif reason == "abort":
                stopped.append({"type": "abort", "t": end, "id": id_})
            elif reason == "error":  # the only failure inside a step
                stopped.append(failure(id_, "grammar_rejected_token", end))
            elif reason in ("stop", "length"):
                rows.setdefault(id_, {"id": id_})["finish"] = reason
            else:
                rows.setdefault(id_, {"id": id_}).update(finish="stop", finish_reason=reason)
        self._roster.step(line, line["number"], rows, members)
        for ending in stopped:
            self._roster.take(ending)

    def _add_caches(self, line: Line, kv_usage: float, stats: Any) -> bool:
        """Say how full the cache is and what was sought in it, and return whether anything was."""
        line["kv_usage"], self._kv_usage = min(max(kv_usage, 0.0), 1.0), kv_usage
        if stats is None:
            return False
        prefix = stats.prefix_cache_stats
        external = getattr(stats, "connector_prefix_cache_stats", None)
        line["prefix_queries"], line["prefix_hits"] = prefix.queries, prefix.hits
        if prefix.reset:
            line["cache_reset"] = True
        if external:
            line.update(external_queries=external.queries, external_hits=external.hits)
        return bool(prefix.queries or prefix.reset or (external and external.queries))


def failure(id_: str, error_type: str, at: float) -> Line:
    """Return the line of a request that has failed. A bad grammar is the client's fault."""
    type_ = "reject" if error_type == "invalid_grammar" else "error"
    return {"type": type_, "t": at, "id": id_, "reason": error_type}
