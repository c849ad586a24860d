"""A toy ingest."""

import json
import socket
import time


class Ingest:
    """Listens on a Unix socket, and reads only when asked to."""

    def __init__(self, path):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(10)
        self.listener.bind(path)
        self.listener.listen()
        self.stream = None

    def read(self, until=None):
        """Return the lines up to the first of type `until`, or to the connection's end."""
        if self.stream is None:
            with self.listener.accept()[0] as connection:
                connection.settimeout(10)
                self.stream = connection.makefile()
        lines = []
        for text in self.stream:
            lines.append(json.loads(text))
            if lines[-1]["type"] == until:
                break
        return lines

    def next_connection(self):
        self.stream.close()
        self.stream = None

    def close(self):
        self.listener.close()
        if self.stream:
            self.stream.close()


def full_rows(lines):
    """Spell out the rows that short steps imply, by the rule in docs/events.md."""
    open_, running = set(), set()
    for line in lines:
        if line["type"] == "arrive":
            open_.add(line["id"])
        if line["type"] in ("finish", "abort", "error", "reject", "end"):
            open_.discard(line["id"])
        running &= open_
        if line["type"] != "step":
            continue
        rows = line.setdefault("requests", [])
        running -= set(line.get("preempted", ()))
        if decoding := line.pop("decoding", 0):
            implied = running - {row["id"] for row in rows} - set(line.pop("idle", ()))
            assert len(implied) == decoding
            rows += [{"id": id_, "scheduled": 1, "new": 1} for id_ in sorted(implied)]
        running |= {row["id"] for row in rows}
        open_ -= {row["id"] for row in rows if "finish" in row}
    return lines


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.levelname == "WARNING"]
