"""The one thread that pumps all the streams of a process, and ends them when the process ends."""

import contextlib
import multiprocessing.util
import os
import threading
from typing import TYPE_CHECKING

from ._lines import evidence
from ._probes import Probes

if TYPE_CHECKING:
    from ._stream import Stream

# The thread polls, because waking it would cost the engine a system call at each step. Each pass
# starts with the processor's caches cold, so it polls just often enough to tell within 0.1 s.
POLL_SECONDS = 0.08
RETRY_SECONDS = 0.002
_CLOSER = "otelllm-closer"

streams: set["Stream"] = set()
_started = threading.Lock()
# Held while there is no haste. An Event's wait costs several times as much.
_at_leisure = threading.Lock()


def add(stream: "Stream") -> None:
    streams.add(stream)
    if stream.has_steps:
        _probes.start()
    if _started.acquire(blocking=False):
        thread = threading.Thread(target=_run, name="otelllm-writer", daemon=True)
        thread.start()
        _close_at_exit()
        # A child of a fork server imports the program, and then forgets its finalizers.
        multiprocessing.util.register_after_fork(thread, _close_at_exit)


def send_soon() -> None:
    """Have the thread make its next pass now."""
    with contextlib.suppress(RuntimeError):  # it has been told already
        _at_leisure.release()


def close_all() -> None:
    for timeout in (0, None):  # so that they wait for a stuck ingest at the same time
        for stream in streams.copy():
            stream.close(timeout)


def _run() -> None:
    while True:
        delays, wait = _probes.poll(), POLL_SECONDS
        for stream in streams.copy():
            if stream.pump(delays):
                wait = RETRY_SECONDS
        _at_leisure.acquire(True, wait)


def _send_evidence(reason: str, start: float, end: float) -> None:
    for stream in streams.copy():
        if stream.has_steps:
            stream.send(evidence(reason, start, end))


def _close_at_exit(_thread: object = None) -> None:
    # Any process runs these finalizers. A child of multiprocessing skips the hooks of atexit.
    if multiprocessing.util.is_exiting():
        _close_when_alone()
    else:
        multiprocessing.util.Finalize(None, _close_when_alone, exitpriority=0)


def _close_when_alone(after: threading.Thread | None = None) -> None:
    """Close the streams, once the threads that the process waits for have ended."""
    if after:
        after.join()
    # Before Python 3.13, a child runs its finalizers before it waits for its threads.
    # The main process has waited already, or has been told not to by Ctrl-C.
    for thread in threading.enumerate() if multiprocessing.parent_process() else ():
        others = thread is not threading.main_thread() and thread.name != _CLOSER
        if others and thread.is_alive() and not thread.daemon:
            closer = threading.Thread(None, _close_when_alone, _CLOSER, [thread], daemon=False)
            return closer.start()
    close_all()


def _forked() -> None:
    """Leave the parent's connections, notes and requests to the parent."""
    global _started, _at_leisure
    _started, _at_leisure = threading.Lock(), threading.Lock()
    _probes.forked()
    while streams:
        stream = streams.pop()
        stream.link.close()
        stream.reset()


_probes = Probes(_send_evidence)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
