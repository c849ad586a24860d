"""Runs one step in every $OTELLLM_PROFILE_EVERY under torch.profiler."""

import importlib
import os
from collections import Counter
from collections.abc import Callable
from time import monotonic
from typing import Any

from ._lines import Line
from ._log import Guard, log_once

# The rest of a step's time is reported as "other".
MAX_OPERATORS = 30
MAX_NAME = 120


class Profiler:
    """Profiles one step at a time, on one thread. A fault turns off only the profiling."""

    def __init__(self) -> None:
        every = os.environ.get("OTELLLM_PROFILE_EVERY", "").strip() or "0"
        if not every.isdecimal():
            log_once("otelllm: OTELLLM_PROFILE_EVERY is %r, and not a whole number.", every)
        self.every = int(every) if every.isdecimal() else 0
        self._profile: Any = None
        self._number = 0
        self._guard = Guard("profiling")

    def is_due(self, first: int, last: int) -> bool:
        """Return whether one of the steps with these numbers, counted from 1, is to be profiled."""
        every = self._guard.on and self.every
        return every > 0 and last // every > (first - 1) // every

    def start_if_due(self, number: int) -> None:
        """Start to profile a step, unless this or another profiler is running."""
        if not self.is_due(number, number):
            return
        with self._guard:
            torch = importlib.import_module("torch")
            if not torch.autograd._profiler_enabled():
                # Asking for a device's activity in a process that uses none would start its driver.
                kinds = torch.profiler.ProfilerActivity
                activities = [kinds.CPU, kinds.CUDA] if torch.cuda.is_initialized() else [kinds.CPU]
                profile = torch.profiler.profile(activities=activities)
                profile.start()
                self._profile, self._number = profile, number

    def stop(self, report: Callable[[Line], None]) -> None:
        """If a step is being profiled, report its time by kernel, or else by operator."""
        profile, self._profile = self._profile, None
        if profile is None:
            return
        ranked = []
        with self._guard:
            profile.stop()
            ranked = _microseconds(profile.key_averages()).most_common()
        if rest := ranked[MAX_OPERATORS:]:
            ranked[MAX_OPERATORS:] = [("other", sum(microseconds for _, microseconds in rest))]
        operators = [{"name": name, "seconds": t / 1e6} for name, t in ranked]
        work = {"type": "work", "t": monotonic(), "step": self._number, "phases": []}
        report(work | {"profiled": True, "operators": operators})


def _microseconds(averages: Any) -> Counter[str]:
    """Return each name's own time, without what it called, so that the times add up."""
    kernels: Counter[str] = Counter()
    operators: Counter[str] = Counter()
    for entry in averages:
        if getattr(entry, "is_user_annotation", False):
            continue
        if entry.device_type.name == "CPU":
            operators[entry.key[:MAX_NAME]] += entry.self_cpu_time_total
        else:
            kernels[entry.key[:MAX_NAME]] += entry.self_device_time_total
    return +kernels or +operators
