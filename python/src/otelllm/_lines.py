"""Lines of the event format, and their JSON."""

import contextlib
import json
import math
from collections.abc import Mapping
from typing import Any

Line = dict[str, Any]


def known(line: Line) -> Line:
    """Return the fields that have a value."""
    return {name: value for name, value in line.items() if value is not None}


def fields(arguments: Mapping[str, Any], renamed: Mapping[str, str]) -> Line:
    """Return the arguments that a method was given, by their names in the event format."""
    return {renamed.get(k, k): v for k, v in arguments.items() if v is not None and k != "self"}


def evidence(reason: str, start: float, end: float, **more: str | None) -> Line:
    """Return the line of an interval in which the engine did something else."""
    return known({"type": "evidence", "t_start": start, "t_end": end, "reason": reason, **more})


def encode(lines: list[Line]) -> bytes:
    """Return the lines as JSON. A value that cannot be written costs only itself."""
    try:
        text = _to_json(lines)
    except Exception:
        text = _to_json(_writable(lines))
    # One call for all the lines costs half as much as one for each. Only a line begins
    # with "type", and a quote inside a string is escaped, so this finds just the seams.
    return text[1:-1].replace('},{"type":', '}\n{"type":').encode() + b"\n"


def _plain(value: Any) -> object:
    """Stand in for what JSON lacks, such as the numbers of NumPy and PyTorch."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_plain).encode


def _writable(value: Any, depth: int = 4) -> object:
    """Put NaN, which ingest leaves out and counts, in place of what JSON cannot hold."""
    with contextlib.suppress(Exception):
        _to_json(value)
        return value
    if depth and type(value) is list:
        return [_writable(entry, depth - 1) for entry in value]
    if depth and type(value) is dict:
        return {k: _writable(v, depth - 1) for k, v in value.items() if type(k) is str}
    return math.nan
