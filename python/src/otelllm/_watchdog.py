"""Names the code in which an engine hangs, while it still does."""

import gc
import os
import sys
from collections.abc import Callable
from time import monotonic
from types import FrameType

from ._lines import Line, evidence

# An engine hangs when it has had work and no step for this many times the usual, and this long.
HANG_FACTOR, MIN_HANG_SECONDS = 4, 0.5
# The stack is taken again when the hang has grown by half, and at least this often.
MAX_INTERVAL_SECONDS = 5.0
# Ingest cuts a longer text, and would do so in the middle of a frame.
MAX_STACK_BYTES = 256


class Watchdog:
    """Watches one stream. `at_work` gives the thread that has work, or 0."""

    def __init__(self, at_work: Callable[[], int]) -> None:
        self._at_work, self._since = at_work, monotonic()
        self._usual = 0.0  # a moving average of the time between passes with progress
        self._due = MIN_HANG_SECONDS

    def check(self, lines: list[Line]) -> None:
        """Look at the lines of a pass, and add the evidence of a hang if that is due."""
        now = monotonic()
        lasted = now - self._since
        for line in lines:
            if line["type"] in ("step", "work", "output"):
                self._usual += (lasted - self._usual) / 8
                self._since, self._due = now, max(MIN_HANG_SECONDS, HANG_FACTOR * self._usual)
                return
        thread = self._at_work()
        if not thread:
            self._since = now
        elif lasted >= self._due:
            self._due = lasted + min(lasted / 2, MAX_INTERVAL_SECONDS)
            if where := _stack(_innermost_frame(thread)):
                lines.append(evidence("stack", self._since, now, where=where))


def _stack(frame: FrameType | None) -> str:
    """Return as many whole frames as ingest keeps, the innermost first."""
    stack = ""
    while frame:
        if not str(frame.f_globals.get("__name__")).startswith("otelllm."):
            file = os.path.basename(frame.f_code.co_filename)
            name = f"{frame.f_code.co_name} ({file}:{frame.f_lineno})"
            longer = f"{stack} < {name}" if stack else name
            if stack and len(longer.encode(errors="replace")) > MAX_STACK_BYTES:
                break
            stack = longer
        frame = frame.f_back
    return stack


def _innermost_frame(thread: int) -> FrameType | None:
    # In Python 3.11 before 3.11.9, a collection inside this call can deadlock (gh-106883).
    collects = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames().get(thread)
    finally:
        if collects:
            gc.enable()
