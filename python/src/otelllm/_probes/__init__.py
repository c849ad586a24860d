"""Evidence that any Python engine has: its collector, its compilers, its CPU quota and its GPU.

A probe that can be called back reports an interval as it ends, and so before the step that it falls
in. The others are polled by the writer. A probe that fails turns itself off, and says so once.
"""

import gc
import math
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from time import monotonic
from typing import Any, NamedTuple

from .._log import logger
from .._roster import Line
from .cgroup import Quota
from .compiles import Compiles
from .nvml import Devices

# What is briefer explains no slow step.
MIN_SECONDS = 0.002
# The writer looks for compilers, a quota and a device after any import, and this often.
SEARCH_SECONDS = 5.0


class Delay(NamedTuple):
    """Time that was lost somewhere between two polls."""

    reason: str
    start: float
    end: float
    seconds: float


class Probes:
    """The probes of one process."""

    def __init__(self, report: Callable[[str, float, float], None]) -> None:
        self._report = report
        self._off: set[str] = set()
        self._started = False
        self._collection_began = math.inf
        self._modules = 0
        self._compiles = Compiles(self._compiled)
        self.forked()

    def forked(self) -> None:
        """Start anew what a child does not inherit. The callbacks stay."""
        self._quota, self._devices = Quota(), Devices()
        self._polled = self._search_at = monotonic()

    def start(self) -> None:
        if not self._started:
            self._started = True
            gc.callbacks.append(self._collecting)
        self._try("compile", self._compiles.search)

    def poll(self) -> list[Delay]:
        """Return the delays since the last poll."""
        if not self._started:
            return []
        start = self._polled
        now = self._polled = monotonic()
        if now >= self._search_at or len(sys.modules) != self._modules:
            self._search_at, self._modules = now + SEARCH_SECONDS, len(sys.modules)
            self._try("compile", self._compiles.search)
            self._try("cpu", self._quota.search)
            self._try("device_throttle", self._devices.search)
        delays = []
        throttled = self._quota.totals and self._try("cpu", self._quota.throttled)
        if throttled and throttled >= MIN_SECONDS:
            delays.append(Delay("cpu", start, now, throttled))
        if self._devices.throttled:
            delays.append(Delay("device_throttle", start, now, now - start))
        return delays

    def _collecting(self, phase: str, _info: object) -> None:
        now = monotonic()
        if phase == "start":
            self._collection_began = now
        elif now - self._collection_began >= MIN_SECONDS:  # most are brief, and cost only this
            self._try("gc", self._report, "gc", self._collection_began, now)

    def _compiled(self, seconds: Callable[[], float]) -> None:
        end, took = monotonic(), self._try("compile", seconds) or 0
        if took >= MIN_SECONDS:
            self._try("compile", self._report, "compile", end - took, end)

    def _try(self, reason: str, probe: Callable[..., Any], *arguments: object) -> Any:
        if reason in self._off:
            return None
        try:
            return probe(*arguments)
        except Exception as fault:
            self._off.add(reason)
            message = "otelllm: the evidence for %s is off, and serving goes on: %r."
            logger.warning(message, reason, fault)
            return None


def place(delays: Sequence[Delay], lines: list[Line]) -> list[Line]:
    """Make evidence of delays. Each is put where the longest time passed without a step's end."""
    ends = [line.get("t_end", line.get("t")) for line in lines if line["type"] in ("step", "work")]
    evidence = []
    for reason, start, end, seconds in delays:
        if seconds < end - start:
            inside = sorted(t for t in ends if isinstance(t, float) and start < t < end)
            start, end = max(pairwise([start, *inside, end]), key=lambda gap: gap[1] - gap[0])
            start = max(start, end - seconds)
        evidence.append({"type": "evidence", "t_start": start, "t_end": end, "reason": reason})
    return evidence
