"""Carries an engine's notes to ingest, on one thread that all engines of a process share."""

import atexit
import contextlib
import multiprocessing.util
import os
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ._fingerprint import Fingerprinter
from ._link import STUCK_SECONDS, Link, encode
from ._log import warn_once
from ._probes import Delay, Probes, place
from ._roster import Line, Roster
from ._watchdog import Watchdog

if TYPE_CHECKING:
    from ._hooks import Hooks

# The thread polls, because waking it would cost the engine a system call at each step. Each pass
# starts with the processor's caches cold, so it polls just often enough to tell within 0.1 s.
POLL_SECONDS = 0.08
RETRY_SEND_SECONDS = 0.002
# The longest that a close or a flush goes on, while ingest keeps taking lines.
PATIENCE_SECONDS = 60.0
# A loop that only makes calls can outrun the writer. From BACKLOG notes on, each call lets the
# writer have the GIL, so only a writer that is blocked falls MAX_NOTES behind.
BACKLOG = 1 << 15
MAX_NOTES = 1 << 18
_CLOSER = "otelllm-closer"


class Stream:
    """Owns one engine's roster and link. Any thread may call send, flush and close."""

    def __init__(self, engine: Line) -> None:
        self._engine = engine
        self._is_worker = engine["role"] == "worker"
        self._closing = False
        #: The serial number of the step that started last. An ending may have to wait for it.
        self.latest_step = 0
        #: The thread that runs the steps.
        self.thread = threading.get_ident()
        #: A frontend's pauses hold up no step, so it gets no evidence from the probes.
        self.has_steps = engine["role"] != "frontend"
        #: A plugin's hooks, whose work for later is done at the start of each pass.
        self.hooks: Hooks | None = None
        self.encode: Callable[[list[Line]], bytes] = encode
        self._reset()
        _streams.add(self)
        self._start()

    def send(self, note: Line) -> None:
        """Hand a note over."""
        if len(self._notes) < self._room:
            self._notes.append(note)
        elif self._room:
            self._send_behind_backlog(note)
        elif not self._closing:  # the first note since a fork
            self._notes.append(note)
            self._start()

    def flush(self) -> None:
        """Send the notes so far and then the time, unless ingest is stuck."""
        with self._pumping:  # so that what is collected comes before the tick
            if self.hooks:
                self.hooks.collect(self._notes.extend)
            self.send({"type": "tick", "t": time.monotonic()})
        self._pump_until(lambda: self._link.sent_all or self._link.stuck, PATIENCE_SECONDS)

    def close(self, timeout: float | None) -> None:
        """End the stream once its notes are sent, and wait up to timeout for that.

        With no timeout, wait while ingest takes lines, and then give up the rest.
        """
        self._closing = True
        if timeout is not None:
            self._pump_until(lambda: False, timeout)
            return
        self._pump_until(lambda: self._link.stuck, PATIENCE_SECONDS)
        if self._pumping.acquire(timeout=STUCK_SECONDS):
            self._stop()
            self._pumping.release()

    def pump(self, delays: Sequence[Delay] = ()) -> bool:
        """Send what can be sent now, and return whether there is more to do soon."""
        if not self._pumping.acquire(blocking=False):
            return False
        self._pumped_by = threading.get_ident()
        try:
            return self in _sender.streams and self._pump(delays)
        except Exception as fault:
            self._stop(fault)
            return False
        finally:
            self._pumped_by = 0
            self._pumping.release()

    def forked(self) -> None:
        """Leave the parent's connection, notes and requests to the parent."""
        self._link.close()
        self._reset()
        self.thread = threading.get_ident()

    def _reset(self) -> None:
        self._notes: deque[Line] = deque()
        self._room = self._dropped = self._passes = 0
        self._pumping = threading.Lock()
        self._pumped_by = 0
        self._roster = Roster(self.latest_step, self._is_worker)
        self._watchdog = Watchdog()
        self._fingerprinter = Fingerprinter()
        self._link = Link(self._engine, lambda t: self._roster.restate(t))

    def _start(self) -> None:
        self._room = BACKLOG
        try:
            _sender.add(self)
        except RuntimeError as fault:  # no thread can be started
            self._stop(fault)

    def _stop(self, fault: Exception | None = None) -> None:
        if self not in _sender.streams:
            return
        self._closing, self._room = True, 0
        _sender.streams.discard(self)
        self._link.close()
        self._notes.clear()
        if self.hooks:
            self.hooks.stop()
        if fault:
            warn_once("otelllm: telemetry is off, and serving goes on: %r.", fault)
        else:
            self._link.give_up()

    def _send_behind_backlog(self, note: Line) -> None:
        if self._pumped_by == threading.get_ident():  # from collect, in the pass that takes it
            self._notes.append(note)
        elif len(self._notes) < MAX_NOTES:
            self._notes.append(note)
            send_soon()
            time.sleep(0)
        else:
            self._dropped += 1

    def _pump_until(self, done: Callable[[], bool], timeout: float) -> None:
        # A pass that is under way may have begun before the latest note.
        deadline, passes = time.monotonic() + timeout, self._passes + 1
        while self in _sender.streams and time.monotonic() < deadline:
            self.pump()
            if self._passes > passes and done():
                return
            time.sleep(RETRY_SEND_SECONDS)

    def _pump(self, delays: Sequence[Delay]) -> bool:
        link, roster, closing = self._link, self._roster, self._closing
        if self.hooks:
            self.hooks.collect(self._notes.extend)
        if closing:
            self._room = 0
        link.prepare()
        if not link.connected:
            self._fingerprinter.forget()
        progress, lines = roster.progress, self._take_lines()
        if closing:
            roster.release_all(lines)
        elif self.has_steps:
            # Evidence must reach ingest before the step that it falls in.
            if delays:
                lines[:0] = place(delays, lines)
            if roster.progress != progress:
                self._watchdog.reset()
            elif stack := self._watchdog.check(self._thread_at_work()):
                lines.append(stack)
        link.add(lines, self.encode)
        if self._dropped:
            # Endings may be among the dropped notes, so no request is known to be open.
            link.lose(self._dropped, "its thread is too far behind")
            self._roster, self._dropped = Roster(self.latest_step, self._is_worker), 0
        link.flush(last_chance=closing)
        self._passes += 1
        if closing and (link.sent_all or not link.connected):
            self._stop()
        return len(self._notes) >= BACKLOG or not (link.sent_all or link.stuck)

    def _thread_at_work(self) -> int:
        if self.hooks and self._is_worker:  # it tells of a step only afterwards
            return self.hooks.inside
        return self.thread if self._roster.has_work(self.latest_step) else 0

    def _take_lines(self) -> list[Line]:
        lines: list[Line] = []
        take, apply = self._notes.popleft, self._roster.apply
        # Not until it is empty: the engine may add notes as fast as they are taken.
        for _ in range(len(self._notes)):
            try:
                note = take()
                if "fingerprint" in note:
                    self._fingerprinter.fill_in(note)
                apply(note, lines)
            except Exception as fault:
                warn_once("otelllm: dropped a call with a bad value: %r.", fault)
                lines.append({"type": "lost", "t": time.monotonic(), "lines": 1})
        return lines


class _Sender:
    """The thread of one process, and the streams that it pumps."""

    def __init__(self) -> None:
        self.streams: set[Stream] = set()
        self._started = threading.Lock()
        # Held while there is no haste. An Event's wait costs several times as much.
        self.at_leisure = threading.Lock()

    def add(self, stream: Stream) -> None:
        self.streams.add(stream)
        if stream.has_steps:
            _probes.start()
        if not self._started.acquire(blocking=False):
            return
        threading.Thread(target=self._run, name="otelllm-writer", daemon=True).start()
        self._close_at_exit()
        # A child of a fork server imports the program, and then forgets its finalizers.
        multiprocessing.util.register_after_fork(self, _Sender._close_at_exit)

    def _close_at_exit(self) -> None:
        # A child of multiprocessing runs its finalizers, and not the hooks of atexit.
        if multiprocessing.util.is_exiting():
            _close_after_other_threads()
        else:
            multiprocessing.util.Finalize(None, _close_when_alone, exitpriority=0)

    def _run(self) -> None:
        while True:
            delays = _probes.poll() if self.streams else ()
            more = [stream.pump(delays) for stream in self.streams.copy()]
            self.at_leisure.acquire(timeout=RETRY_SEND_SECONDS if any(more) else POLL_SECONDS)


def send_soon() -> None:
    """Have the thread make its next pass now."""
    with contextlib.suppress(RuntimeError):  # it has been told already
        _sender.at_leisure.release()


def flush_all() -> None:
    """Send what this process's engines have done so far."""
    for stream in _sender.streams.copy():
        stream.flush()


def _send_evidence(reason: str, start: float, end: float) -> None:
    for stream in _sender.streams.copy():
        if stream.has_steps:
            stream.send({"type": "evidence", "t_start": start, "t_end": end, "reason": reason})


def _close_all() -> None:
    streams = _sender.streams.copy()
    for stream in streams:  # so that they wait for a stuck ingest at the same time
        stream.close(0)
    for stream in streams:
        stream.close(None)


def _other_threads() -> list[threading.Thread]:
    """Return the threads that the process waits for before it ends, but for our own."""
    others = (t for t in threading.enumerate() if t.is_alive() and t is not threading.main_thread())
    return [t for t in others if not t.daemon and t.name != _CLOSER]


def _close_when_alone() -> None:
    # Before Python 3.13, a child runs its finalizers before it waits for its threads.
    if _other_threads():
        _close_after_other_threads()
    else:
        _close_all()


def _close_after_other_threads() -> None:
    def close() -> None:
        while threads := _other_threads():
            threads[0].join()
        _close_all()

    threading.Thread(target=close, name=_CLOSER, daemon=False).start()


def _forked() -> None:
    global _sender
    _sender = _Sender()
    _probes.forked()
    for stream in _streams:
        stream.forked()


_sender = _Sender()
_probes = Probes(_send_evidence)
_streams: weakref.WeakSet[Stream] = weakref.WeakSet()
atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
