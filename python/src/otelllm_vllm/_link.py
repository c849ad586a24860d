"""The connection to ingest. It never waits: what does not fit is dropped and counted."""

import os
import select
import socket
import time
from collections.abc import Callable

from ._ledger import line
from ._log import logger

# Some 900 steps of 256 rows.
MAX_BACKLOG = 16 << 20
RETRY_SECONDS = 0.5


def socket_path() -> str:
    """Return where ingest listens; `otelllm ingest` has the same default."""
    return os.environ.get("OTELLLM_SOCKET") or os.path.expanduser("~/.otelllm/ingest.sock")


class Link:
    """Sends whole lines in order. After any gap it reports the loss and restates."""

    def __init__(self, engine: dict[str, object], restate: Callable[[float], str]) -> None:
        self._path = socket_path()
        self._engine = engine
        self._restate = restate
        self._socket: socket.socket | None = None
        self._backlog = bytearray()
        self._in_step = False  # ingest has had, or will get, every line since the last restate
        self._lost = 0
        self._retry_at = 0.0
        self._warned = False

    def add(self, lines: list[str]) -> None:
        """Put lines in the backlog, or count them as lost."""
        if self._in_step and len(self._backlog) < MAX_BACKLOG:
            self._backlog += "".join(lines).encode()
        else:
            self._in_step = False
            self._lost += len(lines)

    def pump(self) -> None:
        """Connect if need be, and send what the socket takes now."""
        try:
            if self._socket is None and time.monotonic() >= self._retry_at:
                self._connect()
            if self._socket is not None:
                self._send(self._socket)
        except OSError as error:
            self._disconnect()
            if not self._warned:
                self._warned = True
                logger.warning(
                    "otelllm: cannot reach `otelllm ingest` at %s (%s); "
                    "dropping events until it answers.",
                    self._path,
                    error,
                )

    def wait(self, seconds: float) -> bool:
        """Wait for room to send the backlog. Return False at once if there is none to send."""
        if self._socket is None or not self._backlog:
            return False
        poller = select.poll()  # select() fails on the high descriptors of a busy process
        poller.register(self._socket, select.POLLOUT)
        poller.poll(seconds * 1000)
        return True

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _connect(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        self._socket.setblocking(False)
        self._socket.connect(self._path)
        now = time.monotonic()
        self._backlog += line("engine", now, wall_origin=time.time() - now, **self._engine).encode()
        self._warned = False
        logger.info("otelllm: sending events to %s.", self._path)

    def _send(self, sock: socket.socket) -> None:
        try:
            self._flush(sock)
            if not self._in_step:
                self._catch_up()
                self._flush(sock)
            # Ingest never writes. Without this, an idle engine would learn that
            # it has gone only by losing the next request's first lines.
            if not sock.recv(1):
                raise ConnectionResetError("connection closed")
        except BlockingIOError:
            pass

    def _flush(self, sock: socket.socket) -> None:
        while self._backlog:
            # vLLM's host process may not ignore SIGPIPE.
            del self._backlog[: sock.send(self._backlog, getattr(socket, "MSG_NOSIGNAL", 0))]

    def _catch_up(self) -> None:
        now = time.monotonic()
        if self._lost:
            self._backlog += line("lost", now, lines=self._lost).encode()
        self._backlog += self._restate(now).encode()
        self._in_step, self._lost = True, 0

    def _disconnect(self) -> None:
        self.close()
        self._lost += self._backlog.count(b"\n")
        self._backlog.clear()
        self._in_step = False
        self._retry_at = time.monotonic() + RETRY_SECONDS
