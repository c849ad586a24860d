"""The connection to ingest, and the bytes that wait for it."""

import contextlib
import logging
import math
import os
import socket
from collections.abc import Callable, Iterable
from time import monotonic, time

from ._lines import Line, encode
from ._log import allow_again, log_once

# Lines wait for a slow or absent ingest up to this size, and for an absent one up to this age.
MAX_BUFFERED = 64 << 20
MAX_ABSENCE_SECONDS = 600
RETRY_SECONDS = 0.5
# An ingest that has taken nothing for this long is stuck.
STUCK_SECONDS = 2.0
# An ingest that is full, or too old for our format, takes a connection and then closes it.
PROOF_SECONDS = 2.0
# The encoder holds the GIL throughout a call, and so keeps the engine's threads waiting.
LINES_PER_CALL = 1000

# The engine's process may not ignore SIGPIPE.
_NO_SIGNAL = getattr(socket, "MSG_NOSIGNAL", 0)
_SENDING = "otelllm: sending events to %s."
_ABSENT = "otelllm: cannot reach `otelllm ingest` at %s (%s); events wait for it."


def socket_path() -> str:
    """Return where ingest listens. `otelllm ingest` has the same default."""
    return os.environ.get("OTELLLM_SOCKET") or os.path.expanduser("~/.otelllm/ingest.sock")


def ask(lines: list[Line], timeout: float) -> bytes:
    """Send lines on a connection of their own, and return ingest's answer, if one comes in time."""
    with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as sock:
        sock.settimeout(timeout)
        sock.connect(socket_path())
        sock.sendall(encode(lines), _NO_SIGNAL)
        sock.shutdown(socket.SHUT_WR)
        return sock.recv(256).strip()
    return b""


class Link:
    """Sends whole lines in order, and never blocks. After a gap it reports the loss and restates.

    In each pass, call `prepare` before the roster takes new notes, and then `send`.
    """

    def __init__(self, engine: Line, restate: Callable[[float], Iterable[Line]]) -> None:
        #: A faster encoder, which may refuse an odd value, can be put here.
        self.encode: Callable[[list[Line]], bytes] = encode
        #: None while ingest is absent.
        self.socket: socket.socket | None = None
        self._path, self._engine, self._restate = socket_path(), engine, restate
        # The link's own lines go first. They are no loss, and a restate may be of any size.
        self._own, self._lines = bytearray(), bytearray()
        self._whole = False  # ingest has had, or will get, every line since the last restate
        self._lost = self._lost_in_own = 0
        self._retry_at = 0.0
        self._proven_at = math.inf  # when the connection after an outage has lasted
        self._prepared_at = self._restated_at = self._moved_at = monotonic()

    def prepare(self) -> None:
        """Notice that ingest has gone, and restate if that is due."""
        last_pass, self._prepared_at = self._prepared_at, monotonic()
        if self.socket is None:
            if self._prepared_at > self._restated_at + MAX_ABSENCE_SECONDS:
                if self._lines:
                    self.lose(0, "`otelllm ingest` has been absent for too long")
                self._discard()
        elif not self._lines:
            # Else the link would learn that ingest has gone only by losing the lines of this pass.
            self._write(self.socket, bytearray())
        if self.socket and self._prepared_at > self._proven_at:
            self._proven_at = math.inf
            log_once(_SENDING, self._path, level=logging.INFO)
            allow_again(_ABSENT)
        if self._own or self._lines:
            return
        self._moved_at, self._lost_in_own = self._prepared_at, 0
        if not self._whole:
            self._catch_up(last_pass)  # so that no note that follows is dated before it

    def send(self, lines: list[Line], last_chance: bool = False) -> bool:
        """Send what the socket takes now, and return whether ingest is still taking the rest."""
        for start in range(0, len(lines), LINES_PER_CALL):
            part = lines[start : start + LINES_PER_CALL]
            if start:  # a socket holds less than a long pass makes
                self._flush()
            if not self._whole or len(self._lines) >= MAX_BUFFERED:
                self.lose(len(part), "`otelllm ingest` is too far behind")
                continue
            try:
                self._lines += self.encode(part)
            except Exception:
                self._lines += encode(part)
        if self.socket is None and (last_chance or monotonic() >= self._retry_at):
            self._connect()
        self._flush()
        return self.behind() and monotonic() < self._moved_at + STUCK_SECONDS

    def behind(self) -> bool:
        """Return whether ingest is there, and has yet to get some lines or their count."""
        return self.socket is not None and bool(self._own or self._lines or not self._whole)

    def lose(self, lines: int, why: str) -> None:
        """Count lines that will never be sent."""
        self._whole = False
        self._lost += lines
        log_once("otelllm: dropping events, because %s. Its output will say so.", why)

    def give_up(self) -> None:
        """Tell the user of the lines that are left and, if it can be reached, ingest."""
        self._discard()
        if self._lost:
            log_once("otelllm: %d events are lost: `otelllm ingest` took no more.", self._lost)
            # A new connection has room of its own, and a worker's stream starts no engine.
            worker = {"role": "worker", "group": self._engine.get("group", "lost")}
            ask([self._header(monotonic()) | worker, self._loss(monotonic())], timeout=0)

    def close(self) -> None:
        if self.socket is not None:
            self.socket.close()
            self.socket = None

    def _header(self, t: float) -> Line:
        return {"type": "engine", "t": t, "wall_origin": time() - monotonic()} | self._engine

    def _loss(self, t: float) -> Line:
        return {"type": "lost", "t": t, "lines": self._lost}

    def _connect(self) -> None:
        try:
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.setblocking(False)
            self.socket.connect(self._path)
        except OSError as error:
            self._disconnect(error)
            return
        now = self._moved_at = monotonic()
        if self._retry_at:
            self._proven_at = now + PROOF_SECONDS
        else:
            log_once(_SENDING, self._path, level=logging.INFO)
        self._own[:0] = encode([self._header(self._restated_at)])
        if self._whole and now > self._restated_at + 1:  # its clock would stay at the last line
            self._lines += encode([{"type": "tick", "t": now}])

    def _flush(self) -> None:
        while self.socket and (data := self._own or self._lines) and self._write(self.socket, data):
            self._moved_at = monotonic()

    def _write(self, sock: "socket.socket", data: bytearray) -> bool:
        """Move what it can from data to the socket, and return whether that was anything."""
        try:
            del data[: sock.send(data, _NO_SIGNAL)]
        except BlockingIOError:
            return False
        except OSError as error:
            self._discard()  # what is left may begin in the middle of a line
            self._disconnect(error)
            return False
        return True

    def _catch_up(self, t: float) -> None:
        if self._lost:
            self._own += encode([self._loss(t)])
        for line in self._restate(t):
            self._own += encode([line])
        self._whole, self._restated_at, self._lost, self._lost_in_own = True, t, 0, self._lost

    def _discard(self) -> None:
        self._lost += self._lines.count(b"\n") + (self._lost_in_own if self._own else 0)
        self._own, self._lines, self._whole = bytearray(), bytearray(), False

    def _disconnect(self, error: OSError) -> None:
        self.close()
        self._retry_at = monotonic() + RETRY_SECONDS
        log_once(_ABSENT, self._path, error)
        allow_again(_SENDING)
