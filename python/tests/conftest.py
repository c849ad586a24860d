import fakes
import pytest

from otelllm import _link as link
from otelllm import _log, _stream
from otelllm_vllm import TelemetryMixin, _link, _writer


class Watched(TelemetryMixin, fakes.Scheduler):
    pass


@pytest.fixture(autouse=True)
def _socket(tmp_path, monkeypatch):
    # A relative path, because a socket's must be short.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTELLLM_SOCKET", "ingest.sock")
    monkeypatch.setattr(_link, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(link, "_reachable", {})
    monkeypatch.setattr(_log, "_said", set())
    monkeypatch.setattr(_stream, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(_writer, "POLL_SECONDS", 0.001)


@pytest.fixture
def ingest():
    server = fakes.Ingest("ingest.sock")
    yield server
    server.close()


@pytest.fixture
def start():
    """Return a function that starts a watched scheduler."""
    started = []

    def start(config=None):
        started.append(Watched(config or fakes.config()))
        return started[-1]

    yield start
    for scheduler in started:
        scheduler.shutdown()


@pytest.fixture
def scheduler(ingest, start):
    """A scheduler whose opening lines have been read."""
    scheduler = start()
    ingest.read(until="restate")
    return scheduler
