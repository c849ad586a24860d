"""Carries an engine's notes to ingest, on one thread that all engines of a process share."""

import atexit
import contextlib
import multiprocessing.util
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable

from ._link import Link
from ._log import warn_once
from ._roster import Line, Roster

# The thread polls, because waking it would cost the engine a system call at each step. It polls
# seldom, because each pass starts with the processor's caches cold.
POLL_SECONDS = 0.5
RETRY_SEND_SECONDS = 0.002
FLUSH_SECONDS = 2.0
# The thread never waits for ingest, so only a starved one falls this far behind.
MAX_NOTES = 1 << 18


class Stream:
    """Owns one engine's roster and link. Any thread may call send and close."""

    def __init__(self, engine: Line) -> None:
        self._engine = engine
        self._closing = False
        #: The serial number of the step that started last. An ending may have to wait for it.
        self.latest_step = 0
        #: Runs on the writer's thread before each pass, and may send notes.
        self.collect: Callable[[], None] | None = None
        #: Runs once the stream has ended.
        self.stopped: Callable[[], None] | None = None
        self._reset()
        _streams.add(self)
        self._start()

    def send(self, note: Line) -> None:
        """Hand a note over."""
        if len(self._notes) < self._room:
            self._notes.append(note)
        elif self._room:
            self._dropped += 1
        elif not self._closing:  # the first note since a fork
            self._notes.append(note)
            self._start()

    def close(self, timeout: float) -> None:
        """End the stream at its next pass, and wait up to timeout for its notes to be sent."""
        self._closing = True
        deadline = time.monotonic() + timeout
        while self in _sender.streams and time.monotonic() < deadline:
            self.pump()
            time.sleep(RETRY_SEND_SECONDS)

    def pump(self) -> bool:
        """Send what can be sent now, and return whether more can be sent soon."""
        if not self._pumping.acquire(blocking=False):
            return False
        try:
            return self in _sender.streams and self._pump()
        except Exception as fault:
            self._stop(fault)
            return False
        finally:
            self._pumping.release()

    def forked(self) -> None:
        """Leave the parent's connection, notes and requests to the parent."""
        self._link.close()
        self._reset()

    def _reset(self) -> None:
        self._notes: deque[Line] = deque()
        self._room = self._dropped = 0
        self._pumping = threading.Lock()
        self._roster = Roster(self.latest_step)
        self._is_worker = self._engine["role"] == "worker"
        self._link = Link(self._engine, None if self._is_worker else self._restate)

    def _restate(self, t: float) -> Iterable[Line]:
        return self._roster.restate(t)

    def _start(self) -> None:
        self._room = MAX_NOTES
        try:
            _sender.add(self)
        except RuntimeError as fault:  # no thread can be started
            self._stop(fault)

    def _stop(self, fault: Exception | None = None) -> None:
        self._closing, self._room = True, 0
        self._link.close()
        self._notes.clear()
        _sender.streams.discard(self)
        if self.stopped:
            self.stopped()
        if fault:
            warn_once("otelllm: telemetry is off, and serving goes on: %r.", fault)

    def _pump(self) -> bool:
        link, closing = self._link, self._closing
        if self.collect:
            self.collect()
        if closing:
            self._room = 0
        if not link.ready:
            link.pump()
        link.add(self._take_lines(closing))
        buffered = link.buffered
        link.pump()
        if closing and not link.buffered:
            self._stop()
        return 0 < link.buffered < buffered

    def _take_lines(self, closing: bool) -> list[Line]:
        lines: list[Line] = []
        take, apply = self._notes.popleft, _as_work if self._is_worker else self._roster.apply
        # Not until it is empty: the engine may add notes as fast as they are taken.
        for _ in range(len(self._notes)):
            try:
                apply(take(), lines)
            except Exception as fault:
                warn_once("otelllm: dropped a call with a bad value: %r.", fault)
                lines.append({"type": "lost", "t": time.monotonic(), "lines": 1})
        if closing:
            self._roster.release_all(lines)
        if self._dropped:
            # Endings may be among the dropped notes, so no request is known to be open.
            self._link.add(lines)
            self._link.lose(self._dropped)
            self._roster, self._dropped = Roster(self.latest_step), 0
            return []
        return lines


def _as_work(note: Line, lines: list[Line]) -> None:
    """Append a worker's part of a step. A worker has nothing else to say but evidence."""
    if note.get("type") == "evidence":
        lines.append(note)
    if "number" not in note:
        return
    # When steps overlap, the last phase of one comes after the first phases of the next.
    for line in reversed(lines[-4:]):
        if line.get("step") == note["number"]:
            break
    else:
        lines.append(line := {"type": "work", "t": note["t_end"], "step": note["number"]})
    for name in ("phases", "operators"):
        if name in note:
            line.setdefault(name, []).extend(note[name])
    if "profiled" in note:
        line["profiled"] = True


class _Sender:
    """The thread of one process, and the streams that it pumps."""

    def __init__(self) -> None:
        self.streams: set[Stream] = set()
        self._started = threading.Lock()
        # Held while there is no haste. An Event's wait costs several times as much.
        self.at_leisure = threading.Lock()

    def add(self, stream: Stream) -> None:
        self.streams.add(stream)
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._run, name="otelllm-writer", daemon=True).start()
            # A child of multiprocessing ends without running the hooks of atexit.
            multiprocessing.util.Finalize(None, _close_all, exitpriority=0)

    def _run(self) -> None:
        while True:
            more = [stream.pump() for stream in self.streams.copy()]
            self.at_leisure.acquire(timeout=RETRY_SEND_SECONDS if any(more) else POLL_SECONDS)


def send_soon() -> None:
    """Have the thread make its next pass now."""
    with contextlib.suppress(RuntimeError):  # it has been told already
        _sender.at_leisure.release()


def _close_all() -> None:
    deadline = time.monotonic() + FLUSH_SECONDS
    for stream in _sender.streams.copy():
        stream.close(deadline - time.monotonic())


def _forked() -> None:
    global _sender
    _sender = _Sender()
    for stream in _streams:
        stream.forked()


_sender = _Sender()
_streams: weakref.WeakSet[Stream] = weakref.WeakSet()
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
