import math
from unittest.mock import Mock

import fakes
import pytest

from otelllm import _link, _log, _watchdog, _writer


@pytest.fixture(autouse=True)
def _process(tmp_path, monkeypatch):
    """Give each test what a new process has, with short waits."""
    # A relative path, because a socket's must be short.
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OTELLLM_SOCKET", "ingest.sock")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(_link, "RETRY_SECONDS", 0.001)
    monkeypatch.setattr(_log, "_said", set())
    monkeypatch.setattr(_writer, "POLL_SECONDS", 0.001)
    # Evidence would come at random among the lines that a test expects.
    monkeypatch.setattr(_writer, "_probes", Mock(poll=list))
    monkeypatch.setattr(_watchdog, "MIN_HANG_SECONDS", math.inf)
    _writer.send_soon()
    yield
    for stream in _writer.streams.copy():
        with stream._pumping:
            stream._stop()


@pytest.fixture
def ingest():
    server = fakes.Ingest("ingest.sock")
    yield server
    server.close()
