"""The connection to ingest, and the bytes that wait for it. It never blocks."""

import contextlib
import json
import math
import os
import socket
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._log import logger, warn_once
from ._roster import Line, known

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
# Whether each path answered last time. A process logs only the changes, whatever its connections.
_reachable: dict[str, bool] = {}


def socket_path() -> str:
    """Return where ingest listens. `otelllm ingest` has the same default."""
    return os.environ.get("OTELLLM_SOCKET") or os.path.expanduser("~/.otelllm/ingest.sock")


def encode(lines: list[Line]) -> bytes:
    """Return the lines as JSON. A value that cannot be written costs only itself."""
    try:
        text = _to_json(lines)
    except Exception:
        text = _to_json(_writable(lines))
    # One call for all the lines costs half as much as one for each. Only a line begins
    # with "type", and a quote inside a string is escaped, so this finds just the seams.
    return text[1:-1].replace('},{"type":', '}\n{"type":').encode() + b"\n"


def _plain(value: Any) -> object:
    """Stand in for what JSON lacks, such as the numbers of NumPy and PyTorch."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=_plain).encode


def _writable(value: Any, depth: int = 4) -> object:
    """Put NaN, which ingest leaves out and counts, in place of what JSON cannot hold."""
    with contextlib.suppress(Exception):
        _to_json(value)
        return value
    if depth and type(value) is list:
        return [_writable(entry, depth - 1) for entry in value]
    if depth and type(value) is dict:
        return {k: _writable(v, depth - 1) for k, v in value.items() if type(k) is str}
    return math.nan


class Link:
    """Sends whole lines in order. After any gap it reports the loss and restates.

    In each pass, call `prepare` before the roster takes new notes, then `add` and `flush`.
    """

    def __init__(self, engine: Line, restate: Callable[[float], Iterable[Line]]) -> None:
        self._path = socket_path()
        self._engine = known(engine)
        self._restate = restate
        self._socket: socket.socket | None = None
        self._buffer = bytearray()
        self._room = MAX_BUFFERED
        # The buffer begins with this many bytes of the link's own lines, which are no loss.
        self._preamble = 0
        self._whole = False  # ingest has had, or will get, every line since the last restate
        self._lost = self._lost_in_preamble = 0
        self._retry_at = self._connected_at = 0.0
        self._prepared_at = self._restated_at = self._moved_at = time.monotonic()

    @property
    def connected(self) -> bool:
        return self._socket is not None

    @property
    def sent_all(self) -> bool:
        """Whether the socket has taken every line, or the count of those that were lost."""
        return self._whole and not self._buffer

    @property
    def stuck(self) -> bool:
        """Whether ingest is absent, or has stopped taking the lines that wait."""
        return self._socket is None or time.monotonic() > self._moved_at + STUCK_SECONDS

    def prepare(self) -> None:
        """Notice that ingest has gone, and restate if that is due."""
        last_pass, self._prepared_at = self._prepared_at, time.monotonic()
        if self._socket is None:
            if self._prepared_at > self._restated_at + MAX_ABSENCE_SECONDS:
                self._discard()
        elif not self._buffer:
            # Ingest never writes. Without this read, the link would learn
            # that it has gone only by losing the lines of this pass.
            try:
                if not self._socket.recv(1):
                    raise ConnectionResetError("connection closed")
            except BlockingIOError:
                pass
            except OSError as error:
                self._disconnect(error)
        if not self._whole and not self._buffer:
            self._catch_up(last_pass)  # so that no note that follows is dated before it

    def add(self, lines: list[Line], encoder: Callable[[list[Line]], bytes] = encode) -> None:
        """Buffer lines, or count them as lost."""
        if not self._buffer:
            self._moved_at = time.monotonic()
        for start in range(0, len(lines), LINES_PER_CALL):
            part = lines[start : start + LINES_PER_CALL]
            if start and self.connected:  # a socket holds less than a long pass makes
                self.flush()
            if not self._whole or len(self._buffer) >= self._room:
                self.lose(len(part), "`otelllm ingest` is too far behind")
                continue
            try:
                self._buffer += encoder(part)
            except Exception:  # a plugin's encoder refuses an odd value
                self._buffer += encode(part)

    def lose(self, lines: int, why: str) -> None:
        """Count lines that will never be sent."""
        self._whole = False
        self._lost += lines
        warn_once("otelllm: dropping events, because %s. Its output will say so.", why)

    def flush(self, *, last_chance: bool = False) -> None:
        """Connect if need be, and send what the socket takes now."""
        try:
            if self._socket is None and (last_chance or time.monotonic() >= self._retry_at):
                self._connect()
            if self._socket is not None:
                self._send(self._socket)
        except BlockingIOError:
            pass
        except OSError as error:
            self._disconnect(error)

    def give_up(self) -> None:
        """Tell the user of the lines that are left and, if it can be reached, ingest."""
        self._discard()
        if not self._lost:
            return
        warn_once("otelllm: %d events are lost, since `otelllm ingest` took no more.", self._lost)
        # A new connection has room of its own, and a worker's stream starts no engine.
        now, group = time.monotonic(), self._engine.get("group", "lost")
        lines = [self._header(now) | {"role": "worker", "group": group}, self._loss(now)]
        with contextlib.suppress(OSError), self._open() as sock:
            sock.send(encode(lines), _NO_SIGNAL)

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _header(self, t: float) -> Line:
        now = time.monotonic()
        return {"type": "engine", "t": t, "wall_origin": time.time() - now} | self._engine

    def _loss(self, t: float) -> Line:
        return {"type": "lost", "t": t, "lines": self._lost}

    def _open(self) -> socket.socket:
        sock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
        try:
            sock.setblocking(False)
            sock.connect(self._path)
        except OSError:
            sock.close()
            raise
        return sock

    def _connect(self) -> None:
        self._socket = self._open()
        now = self._connected_at = self._moved_at = time.monotonic()
        header = encode([self._header(self._restated_at)])
        self._buffer[:0] = header
        self._preamble += len(header)
        if now > self._restated_at + 1:
            self.add([{"type": "tick", "t": now}])  # ingest's clock would stay at the last line

    def _send(self, sock: socket.socket) -> None:
        reachable = _reachable.get(self._path)
        if reachable is None or (
            not reachable and time.monotonic() > self._connected_at + PROOF_SECONDS
        ):
            _reachable[self._path] = True
            logger.info("otelllm: sending events to %s.", self._path)
        while self._buffer:
            sent = sock.send(self._buffer, _NO_SIGNAL)
            del self._buffer[:sent]
            self._preamble, self._moved_at = max(0, self._preamble - sent), time.monotonic()

    def _catch_up(self, t: float) -> None:
        self._restated_at = t
        if self._lost:
            self._buffer += encode([self._loss(t)])
        for line in self._restate(t):
            self._buffer += encode([line])
        self._whole, self._lost, self._lost_in_preamble = True, 0, self._lost
        self._preamble = len(self._buffer)
        # Else a restate that fills the buffer would cause a loss, and so the next restate.
        self._room = self._preamble + MAX_BUFFERED

    def _discard(self) -> None:
        self._lost += self._buffer.count(b"\n", self._preamble)
        if self._preamble:
            self._lost += self._lost_in_preamble
        self._buffer.clear()
        self._whole, self._preamble, self._lost_in_preamble = False, 0, 0

    def _disconnect(self, error: OSError) -> None:
        if self._socket is not None:  # what is left may begin in the middle of a line
            self.close()
            self._discard()
        self._retry_at = time.monotonic() + RETRY_SECONDS
        if _reachable.get(self._path, True):
            _reachable[self._path] = False
            logger.warning(
                "otelllm: cannot reach `otelllm ingest` at %s (%s); events wait for it.",
                self._path,
                error,
            )
