"""Names the code in which an engine hangs, while it still does."""

import gc
import os
import sys
from time import monotonic
from types import FrameType

from ._roster import Line

# An engine hangs when it has had work and no step for this many times the usual, and this long.
HANG_FACTOR, MIN_HANG_SECONDS = 4, 0.5
# The stack is taken again when the hang has grown by half, and at least this often.
MAX_INTERVAL_SECONDS = 5.0
MAX_FRAMES = 6


class Watchdog:
    """Watches one stream. In each pass, the writer calls `reset` if a step ended, else `check`."""

    def __init__(self) -> None:
        self._since = monotonic()
        self._usual = 0.0  # a moving average of the time between resets
        self._due = MIN_HANG_SECONDS

    def reset(self) -> None:
        now = monotonic()
        self._usual += (now - self._since - self._usual) / 8
        self._since, self._due = now, max(MIN_HANG_SECONDS, HANG_FACTOR * self._usual)

    def check(self, thread: int) -> Line | None:
        """Return the evidence of a hang, if that is due. `thread` has work, or is 0."""
        now = monotonic()
        if not thread:
            self._since = now
        lasted = now - self._since
        if lasted < self._due:
            return None
        self._due = lasted + min(lasted / 2, MAX_INTERVAL_SECONDS)
        names, frame = list[str](), _innermost_frame(thread)
        while frame and len(names) < MAX_FRAMES:
            if not str(frame.f_globals.get("__name__")).startswith("otelllm."):
                file = os.path.basename(frame.f_code.co_filename)
                names.append(f"{frame.f_code.co_name} ({file}:{frame.f_lineno})")
            frame = frame.f_back
        evidence = {"type": "evidence", "t_start": self._since, "t_end": now, "reason": "stack"}
        return evidence | {"where": " < ".join(names)} if names else None


def _innermost_frame(thread: int) -> FrameType | None:
    # In Python 3.11 before 3.11.9, a collection inside this call can deadlock (gh-106883).
    collects = gc.isenabled()
    gc.disable()
    try:
        return sys._current_frames().get(thread)
    finally:
        if collects:
            gc.enable()
