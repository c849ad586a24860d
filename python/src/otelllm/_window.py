"""The latest figures of an engine, for a training loop to log."""

import csv
import io
import math
import os
import shutil
import subprocess
import sysconfig
import time
from collections import Counter
from datetime import datetime, timezone

from ._log import warn_once

_TIMEOUT_SECONDS = 30
_OF_REQUESTS = ("ttft_s", "time_per_token_s", "e2e_s", "queue_s", "output_tokens")
_OF_STEPS = ("duration_s", "batch_size", "kv_usage")

Row = dict[str, str]


def window(seconds: float = 60, *, source: str | None = None) -> dict[str, float]:
    """Return figures of the requests and steps that ended in the last seconds, as a flat dict.

    `source` is the address of an ingest, by default that of `otelllm run`, or a trace file. The
    call waits for it. A figure that nothing measured is left out. If the source cannot be read, it
    warns once and returns no figures.
    """
    source = source or os.environ.get("OTELLLM_URL") or "http://127.0.0.1:9464"
    try:
        # A date, because a busy machine may take a while to start the command.
        since = datetime.fromtimestamp(max(0, time.time() - seconds), timezone.utc).isoformat()
        requests = [row for row in _table(source, "requests-csv", since) if row["outcome"]]
        steps = _table(source, "steps-csv", since)
    except Exception as error:
        warn_once(
            "otelllm: no figures from %s: %s", source, getattr(error, "stderr", None) or error
        )
        return {}

    figures: dict[str, float] = {"requests/count": len(requests), "steps/count": len(steps)}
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


def _table(source: str, format_: str, since: str) -> list[Row]:
    # The wheel puts the command beside this Python, which need not be on PATH.
    command = shutil.which("otelllm", path=sysconfig.get_path("scripts")) or "otelllm"
    result = subprocess.run(
        [command, "export", "--format", format_, "--since", since, "--", source],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if not result.stderr.startswith("otelllm: nothing was under way"):
        result.check_returncode()
    return list(csv.DictReader(io.StringIO(result.stdout)))


def _numbers(rows: list[Row], column: str) -> list[float]:
    return [float(row[column]) for row in rows if row.get(column)]
