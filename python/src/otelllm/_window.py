"""The latest figures of an engine, for a training loop to log."""

import json
import os
import shutil
import subprocess
import sysconfig
import time
from datetime import datetime, timezone
from typing import Any

from . import _writer
from ._link import ask
from ._log import log_once

_TIMEOUT_SECONDS = 30
# The exit status of `otelllm explain` when nothing was under way.
_NOTHING = 4
# The names of the figures that have a mean and percentiles, by their names in the summary.
_SPREADS = {
    "ttft_s": "requests/ttft_s",
    "time_per_token_s": "requests/time_per_token_s",
    "e2e_s": "requests/e2e_s",
    "queue_s": "requests/queue_s",
    "reply_tokens": "requests/output_tokens",
    "step_s": "steps/duration_s",
    "batch_size": "steps/batch_size",
    "kv_usage": "steps/kv_usage",
}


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
        summary, caveat = _summary(source, since)
    except Exception as error:
        cause = getattr(error, "stderr", None) or error
        log_once("otelllm: no figures from %s: %s", source, cause)
        return {}

    count = summary.get("requests", 0)
    figures = {"requests/count": count, "steps/count": summary.get("steps", 0)}
    if caveat:
        log_once("otelllm: the figures from %s are incomplete: %s", source, caveat)
        figures["incomplete"] = 1
    for outcome, ended in summary.get("outcomes", {}).items():
        figures[f"requests/outcome/{outcome}"] = ended
    for name in ("prompt_tokens", "cached_tokens", "output_tokens", "preemptions") if count else ():
        figures[f"requests/{name}/sum"] = summary[name]
    for mean in summary.get("causes") or ():
        figures[f"requests/cause_s/{mean['cause']}"] = mean["seconds"] * count
    for field, name in _SPREADS.items():
        for figure in ("mean", "p50", "p99"):
            figures[f"{name}/{figure}"] = (summary.get(field) or {}).get(figure)
    return {f"otelllm/{name}": value for name, value in figures.items() if value is not None}


def _await_ingest() -> None:
    """Wait until ingest has played all that its engines have done, in any process."""
    now = time.time()
    for stream in _writer.streams.copy():
        stream.flush()
    ask([{"type": "sync", "t": now}], _TIMEOUT_SECONDS)


def _summary(source: str, since: str) -> tuple[dict[str, Any], str]:
    """Return the summary of all engines, and the command's warnings."""
    # The wheel puts the command beside this Python, which need not be on PATH.
    command = shutil.which("otelllm", path=sysconfig.get_path("scripts")) or "otelllm"
    result = subprocess.run(
        [command, "explain", "--json", "--by", "all", "--since", since, "--", source],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if result.returncode == _NOTHING:
        return {}, ""
    result.check_returncode()
    return json.loads(result.stdout or "{}"), result.stderr.strip()
