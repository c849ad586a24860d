"""Names the code in which an engine hangs, while it still does."""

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

    def check(self, thread: int, has_work: bool) -> Line | None:
        """Return the evidence of a hang, if that is due."""
        now, frames = monotonic(), _frames(thread)
        # A plugin's worker tells of a step only afterwards, but is inside a hook during it.
        if not has_work and not any(_module(frame) == "otelllm._hooks" for frame in frames):
            self._since = now
        lasted = now - self._since
        if lasted < self._due:
            return None
        self._due = lasted + min(lasted / 2, MAX_INTERVAL_SECONDS)
        names = [_name(frame) for frame in frames if not _module(frame).startswith("otelllm.")]
        if not names:
            return None
        evidence = {"type": "evidence", "t_start": self._since, "t_end": now, "reason": "stack"}
        return evidence | {"where": " < ".join(names[:MAX_FRAMES])}


def _frames(thread: int) -> list[FrameType]:
    """Return a thread's stack, innermost first. One that has ended has none."""
    frames, frame = [], sys._current_frames().get(thread)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _name(frame: FrameType) -> str:
    code = frame.f_code
    return f"{code.co_name} ({os.path.basename(code.co_filename)}:{frame.f_lineno})"
