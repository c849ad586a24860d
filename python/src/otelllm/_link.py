"""The connection to ingest. It never waits: what does not fit is dropped and counted."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._log import logger
from ._roster import Line, known

MAX_BUFFERED = 16 << 20
RETRY_SECONDS = 0.5
# An ingest that is full, or too old for our format, takes a connection and then closes it.
PROOF_SECONDS = 2.0
# The encoder holds the GIL throughout a call, and so keeps the engine's threads waiting.
LINES_PER_CALL = 1000

# Whether each path answered last time. A process logs only the changes, whatever its connections.
_reachable: dict[str, bool] = {}


def _plain(value: Any) -> object:
    """Stand in for what JSON lacks, such as the numbers of NumPy and PyTorch."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_plain).encode


class Link:
    """Sends whole lines in order. After any gap it reports the loss and restates."""

    def __init__(self, engine: Line, restate: Callable[[float], Iterable[Line]] | None) -> None:
        # `otelllm ingest` has the same default.
        self._path = os.environ.get("OTELLLM_SOCKET") or os.path.expanduser(
            "~/.otelllm/ingest.sock"
        )
        self._engine = known(engine)
        self._restate = restate
        self._socket: socket.socket | None = None
        self._buffer = bytearray()
        self._whole = False  # ingest has had, or will get, every line since the last restate
        self._lost = 0
        self._room = MAX_BUFFERED
        self._retry_at = self._connected_at = 0.0

    @property
    def ready(self) -> bool:
        """Whether lines that are added now can be sent."""
        return self._whole

    @property
    def buffered(self) -> int:
        """The bytes that wait for room in the socket."""
        return len(self._buffer)

    def add(self, lines: list[Line]) -> None:
        """Buffer lines, or count them as lost."""
        has_room = len(self._buffer) < self._room
        for start in range(0, len(lines), LINES_PER_CALL):
            part = lines[start : start + LINES_PER_CALL]
            if self._whole and has_room:
                self._write(part)
            else:
                self.lose(len(part))

    def lose(self, lines: int) -> None:
        """Count lines that will never be sent."""
        if lines:
            self._whole = False
            self._lost += lines

    def pump(self) -> None:
        """Connect if need be, and send what the socket takes now."""
        try:
            if self._socket is None and time.monotonic() >= self._retry_at:
                self._connect()
            if self._socket is not None:
                self._send(self._socket)
        except OSError as error:
            self._disconnect()
            if _reachable.get(self._path, True):
                _reachable[self._path] = False
                logger.warning(
                    "otelllm: cannot reach `otelllm ingest` at %s (%s); "
                    "dropping events until it answers.",
                    self._path,
                    error,
                )

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _write(self, lines: list[Line]) -> None:
        # One call for all the lines costs half as much as one for each. Only a line begins
        # with "type", and a quote inside a string is escaped, so this finds just the seams.
        try:
            text = _encode(lines)[1:-1].replace('},{"type":', '}\n{"type":')
        except Exception:
            self.lose(len(lines))
        else:
            self._buffer += f"{text}\n".encode()

    def _connect(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.connect(self._path)
        now = self._connected_at = time.monotonic()
        self._write([{"type": "engine", "t": now, "wall_origin": time.time() - now} | self._engine])

    def _send(self, sock: socket.socket) -> None:
        reachable = _reachable.get(self._path)
        if reachable is None or (
            not reachable and time.monotonic() > self._connected_at + PROOF_SECONDS
        ):
            _reachable[self._path] = True
            logger.info("otelllm: sending events to %s.", self._path)
        try:
            # Ingest never writes. Without this read, an idle engine would learn
            # that it has gone only by losing the next request's first lines.
            if self._whole and not self._buffer and not sock.recv(1):
                raise ConnectionResetError("connection closed")
            self._flush(sock)
            if not self._whole:
                self._catch_up()
                self._flush(sock)
        except BlockingIOError:
            pass

    def _flush(self, sock: socket.socket) -> None:
        while self._buffer:
            # The engine's process may not ignore SIGPIPE.
            del self._buffer[: sock.send(self._buffer, getattr(socket, "MSG_NOSIGNAL", 0))]

    def _catch_up(self) -> None:
        now, lost = time.monotonic(), self._lost
        self._whole, self._lost = True, 0
        if lost:
            self._write([{"type": "lost", "t": now, "lines": lost}])
        for line in self._restate(now) if self._restate else ():
            self._write([line])
        # Else a restate that fills the buffer would cause a loss, and so the next restate.
        self._room = len(self._buffer) + MAX_BUFFERED

    def _disconnect(self) -> None:
        self.close()
        self._lost += self._buffer.count(b"\n")
        self._buffer.clear()
        self._whole = False
        self._retry_at = time.monotonic() + RETRY_SECONDS
