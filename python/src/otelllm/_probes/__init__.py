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

from .._lines import Line, evidence
from .._log import Guard
from .cgroup import Quota
from .compiles import Compiles
from .nvml import Devices

# What is briefer explains no slow step.
MIN_SECONDS = 0.002
# The writer looks for compilers, a quota and a device after any import, and this often.
SEARCH_SECONDS = 5.0

#: A reason, the times of two polls, and the seconds that it cost somewhere between them.
Delay = tuple[str, float, float, float]


class Probes:
    """The probes of one process."""

    def __init__(self, report: Callable[[str, float, float], None]) -> None:
        self._report, self._started = report, False
        self._collection_began, self._modules = math.inf, 0
        self._compiles = Compiles(self._compiled)
        self._cpu, self._gpu = (Guard(f"the evidence for {r}") for r in ("cpu", "device_throttle"))
        self.forked()

    def forked(self) -> None:
        """Start anew what a child does not inherit. The callbacks stay."""
        self._quota, self._devices = Quota(), Devices()
        self._polled = self._search_at = monotonic()

    def start(self) -> None:
        if not self._started:
            self._started = True
            gc.callbacks.append(self._collecting)
        with self._compiles:
            self._compiles.search()

    def poll(self) -> list[Delay]:
        """Return the delays since the last poll."""
        start, now, delays = self._polled, monotonic(), []
        self._polled = now
        if self._started and (now >= self._search_at or len(sys.modules) != self._modules):
            self._search_at, self._modules = now + SEARCH_SECONDS, len(sys.modules)
            self.start()
            for guard, probe in ((self._cpu, self._quota), (self._gpu, self._devices)):
                if guard.on:
                    with guard:
                        probe.search()
        if self._quota.totals and self._cpu.on:
            with self._cpu:
                if (throttled := self._quota.throttled()) >= MIN_SECONDS:
                    delays.append(("cpu", start, now, throttled))
        if self._devices.throttled:
            delays.append(("device_throttle", start, now, now - start))
        return delays

    def _collecting(self, phase: str, _info: object) -> None:
        now = monotonic()
        if phase == "start":
            self._collection_began = now
        elif now - self._collection_began >= MIN_SECONDS:  # most are brief, and cost only this
            self._report("gc", self._collection_began, now)

    def _compiled(self, seconds: float) -> None:
        if seconds >= MIN_SECONDS:
            now = monotonic()
            self._report("compile", now - seconds, now)


def place(delays: Sequence[Delay], lines: list[Line]) -> list[Line]:
    """Make evidence of delays. Each is put where the longest time passed without a step's end."""
    ends = [line.get("t_end", line.get("t")) for line in lines if line["type"] in ("step", "work")]
    found = []
    for reason, start, end, seconds in delays:
        if seconds < end - start:
            inside = sorted(t for t in ends if isinstance(t, float) and start < t < end)
            start, end = max(pairwise([start, *inside, end]), key=lambda gap: gap[1] - gap[0])
            start = max(start, end - seconds)
        found.append(evidence(reason, start, end))
    return found
