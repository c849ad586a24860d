"""The latest figures of an engine, for a training loop to log."""

import contextlib
import csv
import io
import math
import os
import shutil
import socket
import subprocess
import sysconfig
import time
from collections import Counter
from datetime import datetime, timezone

from ._link import encode, socket_path
from ._log import warn_once
from ._stream import flush_all

_TIMEOUT_SECONDS = 30
# The exit status of `otelllm export` when nothing was under way.
_NOTHING = 4
_OF_REQUESTS = ("ttft_s", "time_per_token_s", "e2e_s", "queue_s", "output_tokens")
_OF_STEPS = ("duration_s", "batch_size", "kv_usage")

Row = dict[str, str]


def window(seconds: float = 60, *, source: str | None = None) -> dict[str, float]:
    """Return figures of the requests and steps that ended in the last seconds, as a flat dict.

    `source` is the address of an ingest, by default that of `otelllm run`, or a trace file. The
    call waits until that ingest has caught up. A figure that nothing measured is left out. If the
    source lacks a part of the time, it warns once and sets "otelllm/incomplete" to 1. If the source
    cannot be read, it warns once and returns no figures.
    """
    source = source or os.environ.get("OTELLLM_URL") or "http://127.0.0.1:9464"
    try:
        # A date, because a busy machine may take a while to start the command.
        since = datetime.fromtimestamp(max(0, time.time() - seconds), timezone.utc).isoformat()
        _await_ingest()
        requests, caveat = _table(source, "requests-csv", since)
        requests = [row for row in requests if row["outcome"]]
        steps, _ = _table(source, "steps-csv", since)
    except Exception as error:
        warn_once(
            "otelllm: no figures from %s: %s", source, getattr(error, "stderr", None) or error
        )
        return {}

    figures: dict[str, float] = {"requests/count": len(requests), "steps/count": len(steps)}
    if caveat:
        warn_once("otelllm: the figures from %s are incomplete: %s", source, caveat)
        figures["incomplete"] = 1
    for outcome, count in Counter(row["outcome"] for row in requests).items():
        figures[f"requests/outcome/{outcome}"] = count
    for column in ("prompt_tokens", "cached_tokens", "output_tokens", "preemptions"):
        if values := _numbers(requests, column):
            figures[f"requests/{column}/sum"] = sum(values)
    for column in requests[0] if requests else ():
        is_cause = column.startswith("cause_") and column.endswith("_s")
        if is_cause and (values := _numbers(requests, column)):
            figures[f"requests/cause_s/{column[len('cause_') : -len('_s')]}"] = sum(values)
    for kind, rows, columns in (("requests", requests, _OF_REQUESTS), ("steps", steps, _OF_STEPS)):
        for column in columns:
            if values := sorted(_numbers(rows, column)):
                figures[f"{kind}/{column}/mean"] = sum(values) / len(values)
                for rank in (50, 99):
                    index = math.ceil(len(values) * rank / 100) - 1
                    figures[f"{kind}/{column}/p{rank}"] = values[index]
    return {f"otelllm/{name}": value for name, value in figures.items()}


def _await_ingest() -> None:
    """Wait until ingest has played all that its engines have done, in any process."""
    sync = encode([{"type": "sync", "t": time.time()}])
    flush_all()
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(_TIMEOUT_SECONDS)
        sock.connect(socket_path())
        sock.sendall(sync)
        sock.shutdown(socket.SHUT_WR)
        sock.recv(1)  # ingest answers by closing the connection


def _table(source: str, format_: str, since: str) -> tuple[list[Row], str]:
    """Return a table, and the command's warnings."""
    # The wheel puts the command beside this Python, which need not be on PATH.
    command = shutil.which("otelllm", path=sysconfig.get_path("scripts")) or "otelllm"
    result = subprocess.run(
        [command, "export", "--format", format_, "--since", since, "--", source],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if result.returncode == _NOTHING:
        return [], ""
    result.check_returncode()
    return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr.strip()


def _numbers(rows: list[Row], column: str) -> list[float]:
    return [float(row[column]) for row in rows if row.get(column)]
