"""Fills in the rows of vLLM's steps. This runs later, on the writer's thread."""

from collections.abc import Container, Iterable
from typing import Any

from .._roster import Line


def complete(
    step: Line,
    total_tokens: int,
    outputs: Iterable[Any],
    silent: Iterable[str],
    drafts: dict[str, tuple[int, int]],
    between_turns: Container[str],
) -> list[Line]:
    """Return a step's note, and then those of the requests that it stops unfinished.

    `outputs` are those that may not be one plain token, and `silent` the members with none.
    `drafts` has the tokens proposed and accepted. `between_turns` are the streaming sessions that
    have ended only a turn.
    """
    notes, rows, members, end = [step], step["rows"], step.get("batch", {}), step["t_end"]
    step["kv_usage"] = min(max(step["kv_usage"], 0.0), 1.0)
    beyond_one_each = total_tokens - len(members)
    for row in rows.values():
        beyond_one_each -= row["scheduled"] - 1
    if beyond_one_each:
        for id_, tokens in members.items():
            if tokens != 1 and id_ not in rows:
                rows[id_] = {"id": id_, "scheduled": tokens}
    for id_ in silent:
        rows.setdefault(id_, {"id": id_})["new"] = 0
    for output in outputs:
        id_ = output.request_id
        row = rows.get(id_) or {"id": id_}
        if id_ in members:
            row["new"] = len(output.new_token_ids)
            if id_ in drafts:
                row["draft"], row["accepted"] = drafts[id_]
        match None if output.finish_reason is None else str(output.finish_reason):
            case None:
                pass
            case _ if id_ in between_turns:
                notes.append({"type": "waiting", "t": end, "id": id_, "cause": "client"})
            case "abort":
                notes.append({"type": "abort", "t": end, "id": id_})
            case "error":  # the only failure inside a step
                notes.append(failure(id_, "grammar_rejected_token", end))
            case "stop" | "length" as reason:
                row["finish"] = reason
            case reason:
                row["finish"], row["finish_reason"] = "stop", reason
        if len(row) > 1:
            rows[id_] = row
    return notes


def failure(id_: str, error_type: str, at: float) -> Line:
    """Return the note of a request that has failed. A bad grammar is the client's fault."""
    type_ = "reject" if error_type == "invalid_grammar" else "error"
    return {"type": type_, "t": at, "id": id_, "reason": error_type}
