"""The thread that takes notes from the scheduler's, and sends them on."""

import atexit
import threading
import time
from collections import deque

from ._ledger import Ledger
from ._link import Link
from ._log import warn_off
from ._notes import Note, Snapshot

# The writer polls, because waking it would cost the scheduler a system call at each step.
POLL_SECONDS = 0.02
# The writer never waits for ingest, so only a starved thread falls this far behind.
MAX_NOTES = 16_384
FLUSH_SECONDS = 1.0


class Writer:
    """Owns the ledger and the link. Its methods are for the scheduler's thread."""

    def __init__(self, engine: dict[str, object]) -> None:
        self._notes: deque[Note] = deque()
        self._closing = threading.Event()
        self._fault_lock = threading.Lock()
        self._thread = threading.Thread(
            target=self._run, args=(engine,), name="otelllm-writer", daemon=True
        )
        self._thread.start()
        # An engine that runs inside the user's own process is not always shut down.
        atexit.register(self.close)

    def offer(self, note: Note) -> bool:
        """Hand a note over. Return False if there is no room for it."""
        if len(self._notes) >= MAX_NOTES:
            return False
        if not self._closing.is_set():
            self._notes.append(note)
        return True

    def discard(self) -> int:
        """Throw the waiting notes away, and return how many they stood for."""
        lost = 0
        while note := self._take():
            lost += note.lost if isinstance(note, Snapshot) else 1
        return lost

    def close(self) -> None:
        """Send what is left, within FLUSH_SECONDS, and end the thread."""
        atexit.unregister(self.close)
        self._closing.set()
        self._thread.join(FLUSH_SECONDS * 2)

    def give_up(self, fault: Exception) -> None:
        """Stop without waiting. Either thread may call this; the first one warns."""
        self._closing.set()
        if self._fault_lock.acquire(blocking=False):
            warn_off(fault)

    def _take(self) -> Note | None:
        try:
            return self._notes.popleft()
        except IndexError:
            return None

    def _run(self, engine: dict[str, object]) -> None:
        ledger = Ledger()
        link = Link(engine, ledger.restate)
        try:
            while not self._closing.is_set():
                self._forward(ledger, link)
                if not link.wait(POLL_SECONDS):
                    self._closing.wait(POLL_SECONDS)
            self._forward(ledger, link)
            deadline = time.monotonic() + FLUSH_SECONDS
            while time.monotonic() < deadline and link.wait(POLL_SECONDS):
                link.pump()
        except Exception as fault:
            self.give_up(fault)
        finally:
            link.close()
            self._notes.clear()

    def _forward(self, ledger: Ledger, link: Link) -> None:
        link.pump()
        # Not until it is empty: the scheduler may add notes as fast as they are taken.
        for _ in range(len(self._notes)):
            if note := self._take():
                link.add(ledger.apply(note))
        link.pump()
