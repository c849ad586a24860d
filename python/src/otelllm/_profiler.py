"""Runs one step in every $OTELLLM_PROFILE_EVERY under torch.profiler."""

import importlib
import os
from collections import Counter
from typing import Any

from ._log import warn_once
from ._step import Step

# The rest of a step's time is reported as "other".
MAX_OPERATORS = 30
MAX_NAME = 120


class Profiler:
    """Profiles one step at a time, on one thread. A fault turns off only the profiling."""

    def __init__(self) -> None:
        every = os.environ.get("OTELLLM_PROFILE_EVERY", "").strip() or "0"
        if not every.isdecimal():
            warn_once("otelllm: OTELLLM_PROFILE_EVERY is %r, and not a whole number.", every)
        self.every = int(every) if every.isdecimal() else 0
        self._profile: Any = None

    def is_due(self, number: int) -> bool:
        """Return whether the step with this number, counted from 1, is one to profile."""
        return self.every > 0 and number % self.every == 0

    def start(self) -> None:
        """Start to profile, unless this or another profiler is running."""
        try:
            torch = importlib.import_module("torch")
            if not torch.autograd._profiler_enabled():
                # Asking for a device's activity in a process that uses none would start its driver.
                kinds = torch.profiler.ProfilerActivity
                activities = [kinds.CPU, kinds.CUDA] if torch.cuda.is_initialized() else [kinds.CPU]
                self._profile = torch.profiler.profile(activities=activities)
                self._profile.start()
        except Exception as fault:
            self._give_up(fault)

    def stop(self, step: Step) -> None:
        """Report the time by kernel, or by operator if no device ran any, on an open step."""
        profile, self._profile = self._profile, None
        if profile is None:
            return
        step.profiled()
        try:
            profile.stop()
            times = _microseconds(profile.key_averages())
        except Exception as fault:
            self._give_up(fault)
            return
        ranked = times.most_common()
        for name, microseconds in ranked[:MAX_OPERATORS]:
            step.operator(name, microseconds / 1e6)
        if rest := ranked[MAX_OPERATORS:]:
            step.operator("other", sum(microseconds for _, microseconds in rest) / 1e6)

    def _give_up(self, fault: Exception) -> None:
        self.every, self._profile = 0, None
        warn_once("otelllm: profiling is off, and serving goes on: %r.", fault)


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
