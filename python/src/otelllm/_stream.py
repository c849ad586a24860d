"""Carries one engine's notes to ingest.

A note is a line, or `(function, *arguments)`, which the writer calls to give the roster lines.
"""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _writer
from ._fingerprint import Fingerprinter
from ._lines import Line
from ._link import STUCK_SECONDS, Link
from ._log import log_once
from ._probes import Delay, place
from ._roster import Roster
from ._watchdog import Watchdog

if TYPE_CHECKING:
    from ._hooks import Hooks

Note = Line | tuple[Any, ...]

# The longest that a close or a flush goes on, while ingest keeps taking lines.
PATIENCE_SECONDS = 60.0
# A loop that only makes calls can outrun the writer. From BACKLOG notes on, each call lets the
# writer have the GIL, so only a writer that is blocked falls MAX_NOTES behind.
BACKLOG = 1 << 15
MAX_NOTES = 1 << 18


class Stream:
    """Owns one engine's roster and link. Any thread may call send, flush and close."""

    def __init__(self, engine: Line) -> None:
        self._engine, self._closing = engine, False
        self.is_worker = engine.get("role") == "worker"
        #: A frontend's pauses hold up no step, so it gets no evidence from the probes.
        self.has_steps = engine.get("role") != "frontend"
        #: The serial number of the step that started last. An ending may have to wait for it.
        self.latest_step = 0
        #: A plugin's hooks, which append to the notes themselves.
        self.hooks: Hooks | None = None
        self.reset()
        self._start()

    def reset(self) -> None:
        """Begin with no connection, notes or requests, as a forked child must."""
        #: The thread that runs the steps.
        self.thread = threading.get_ident()
        # Only hooks can fill it, since `send` stops short of that.
        self.notes: deque[Note] = deque(maxlen=MAX_NOTES + 1)
        self.roster = Roster(self.latest_step)
        self.link = Link(self._engine, lambda t: () if self.is_worker else self.roster.restate(t))
        self._room = self._dropped = 0
        self._pumping = threading.Lock()
        self._watchdog = Watchdog(self._thread_at_work)

    def send(self, note: Note) -> None:
        """Hand a note over."""
        if len(self.notes) < self._room:
            self.notes.append(note)
        elif self._closing:
            pass
        elif not self._room:  # the first note since a fork
            self.notes.append(note)
            self._start()
        elif len(self.notes) < MAX_NOTES:
            self.notes.append(note)
            _writer.send_soon()
            time.sleep(0)
        else:
            self._dropped += 1

    def flush(self) -> None:
        """Send the notes so far and then the time, unless ingest is stuck."""
        self.send({"type": "tick", "t": time.monotonic()})
        self._drain(None)

    def close(self, timeout: float | None) -> None:
        """End the stream once its notes are sent, and wait up to timeout for that.

        With no timeout, wait while ingest takes lines, and then give up the rest.
        """
        self._closing, self._room = True, 0
        self._drain(timeout)
        if timeout is None and self._pumping.acquire(timeout=STUCK_SECONDS):
            self._stop()
            self._pumping.release()

    def pump(self, delays: Sequence[Delay] = ()) -> bool:
        """Send what can be sent now, and return whether there is more to do soon."""
        if not self._pumping.acquire(False):
            return True
        try:
            return self in _writer.streams and self._pump(delays)
        except Exception as fault:
            self._stop(fault)
            return False
        finally:
            self._pumping.release()

    def _start(self) -> None:
        self._room = BACKLOG
        try:
            _writer.add(self)
        except RuntimeError as fault:  # no thread can be started
            self._stop(fault)

    def _stop(self, fault: Exception | None = None) -> None:
        if self not in _writer.streams:
            return
        _writer.streams.discard(self)
        self._closing, self._room = True, 0
        self.link.close()
        self.notes.clear()
        if self.hooks:
            self.hooks.on = False
        if fault:
            log_once("otelllm: telemetry is off, and serving goes on: %r.", fault)
        else:
            self.link.give_up()

    def _drain(self, timeout: float | None) -> None:
        deadline = time.monotonic() + (PATIENCE_SECONDS if timeout is None else timeout)
        while time.monotonic() < deadline and (self.pump() or timeout) and self in _writer.streams:
            time.sleep(_writer.RETRY_SECONDS)

    def _pump(self, delays: Sequence[Delay]) -> bool:
        link, roster, closing = self.link, self.roster, self._closing
        link.prepare()
        if link.socket is None:
            roster.fingerprinter = Fingerprinter()  # the next ingest has another key
        self._take_notes()
        if closing:
            roster.release(self.latest_step, 0)
        lines = roster.lines
        if self.has_steps and not closing:
            if delays:  # evidence must reach ingest before the step that it falls in
                lines[:0] = place(delays, lines)
            self._watchdog.check(lines)
        more = link.send(lines, closing)
        lines.clear()
        if self._dropped:
            # Endings may be among the dropped notes, so no request is known to be open.
            link.lose(self._dropped, "its thread is too far behind")
            roster.forget(self.latest_step)
            self._dropped, more = 0, True
        if closing and not link.behind():
            self._stop()
        return more or len(self.notes) >= BACKLOG

    def _take_notes(self) -> None:
        notes, take = self.notes, self.roster.take
        if self.hooks and len(notes) > MAX_NOTES:  # the oldest are gone, so the rest would mislead
            self._abandon(self.hooks, OverflowError("the writer's thread fell too far behind"), 0)
        # Not until it is empty: the engine may add notes as fast as they are taken.
        for _ in range(len(notes)):
            note = notes.popleft()
            try:
                if isinstance(note, dict):
                    take(note)
                else:
                    note[0](*note[1:])
            except Exception as fault:
                if self.hooks:
                    self._abandon(self.hooks, fault, 1)
                    return
                log_once("otelllm: dropped a call with a bad value: %r.", fault)
                self._mark_lost(1)

    def _abandon(self, hooks: "Hooks", fault: Exception, taken: int) -> None:
        """Turn a plugin's part off, and count its notes as lost, with those taken in vain."""
        hooks.fail(fault)
        self._mark_lost(taken + len(self.notes))
        self.notes.clear()

    def _mark_lost(self, notes: int) -> None:
        self.roster.lines.append({"type": "lost", "t": time.monotonic(), "lines": notes})

    def _thread_at_work(self) -> int:
        if self.hooks and self.is_worker:  # it tells of a step only afterwards
            return next(iter(self.hooks.inside), 0)
        return self.thread if self.roster.has_work(self.latest_step) else 0
