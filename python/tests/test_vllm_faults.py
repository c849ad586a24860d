"""The plugin is on only when asked, counts once, and keeps its own faults from vLLM."""

import sys
from types import ModuleType, SimpleNamespace

import fake_vllm
import pytest
from fake_vllm import Request, step
from fakes import warnings

import otelllm_vllm
from otelllm import _hooks, _stream, _vllm
from otelllm._vllm.steps import Steps


class Watched(otelllm_vllm.TelemetryMixin, fake_vllm.Scheduler):
    pass


@pytest.mark.parametrize("where", ["start", "step"])
def test_own_fault_warns_once_and_serving_goes_on(ingest, caplog, where):
    config = fake_vllm.config()
    if where == "start":
        del config.cache_config.block_size
    scheduler = Watched(config)
    del scheduler.kv_cache_manager
    scheduler.add_request(Request("a"))
    for _ in range(3):
        assert step(scheduler)[0].outputs
    if where == "step":
        assert ingest.read(), "the stream ends, so that the engine does not read as hung"
    scheduler.shutdown()
    assert scheduler.is_shut_down
    (warning,) = warnings(caplog)
    assert "telemetry is off, and serving goes on: AttributeError" in warning


def test_the_schedulers_own_exception_passes_through(ingest):
    with pytest.raises(TypeError, match="nonsense"):
        Watched(fake_vllm.config()).schedule(nonsense=1)


@pytest.fixture
def vllm(monkeypatch):
    """Stand-ins for the classes among which the plugin chooses."""
    classes = {}
    for key, module, name in [
        ("sync", "vllm.v1.core.sched.scheduler", "Scheduler"),
        ("async", "vllm.v1.core.sched.async_scheduler", "AsyncScheduler"),
        ("V0", "vllm.core.scheduler", "Scheduler"),
    ]:
        classes[key] = type(name, (fake_vllm.Scheduler,), {})
        monkeypatch.setitem(sys.modules, module, ModuleType(module))
        setattr(sys.modules[module], name, classes[key])
    _vllm._hook_vllm.cache_clear()
    return classes


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_extends_the_scheduler_that_vllm_would_choose(vllm, ingest, kind):
    scheduler = otelllm_vllm.Scheduler(vllm_config=fake_vllm.config(is_async=kind == "async"))
    scheduler.shutdown()
    assert isinstance(scheduler, vllm[kind])
    assert ingest.read()[0]["type"] == "engine"


def test_v0_engine_gets_its_own_scheduler(vllm, caplog):
    assert type(otelllm_vllm.Scheduler(SimpleNamespace())) is vllm["V0"]
    (warning,) = warnings(caplog)
    assert "V0 engine" in warning


def test_the_plugin_does_nothing_without_a_socket(vllm, monkeypatch, caplog):
    monkeypatch.delenv("OTELLLM_SOCKET")
    _vllm.register()
    assert not hasattr(vllm["sync"](fake_vllm.config()), "otelllm_watched")
    assert not caplog.records


@pytest.mark.parametrize("with_flag", [False, True])
def test_a_request_counts_once_with_or_without_the_flag(vllm, ingest, caplog, with_flag):
    _vllm.register()
    # The stand-in has only a scheduler, and a missing part does not stop the others.
    assert len(warnings(caplog)) == 3
    scheduler = (otelllm_vllm.Scheduler if with_flag else vllm["sync"])(fake_vllm.config())
    scheduler.add_request(Request("a"))
    scheduler.shutdown()
    first, *rest = ingest.read()
    assert first["group"] == "vllm/m"
    assert [line["type"] for line in rest] == ["restate", "arrive", "queued"]
    ingest.listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        ingest.listener.accept()


def test_the_first_releases_mixin_builds_no_second_watcher(vllm, ingest, monkeypatch):
    class Watcher:
        def __init__(self, scheduler):
            raise AssertionError("it would count each request again")

    monkeypatch.setitem(sys.modules, "otelllm_vllm._watcher", SimpleNamespace(Watcher=Watcher))
    _vllm.register()
    scheduler = vllm["sync"](fake_vllm.config())
    assert Watcher(scheduler) is None


@pytest.mark.parametrize("fault", ["raises", "falls behind"])
def test_a_fault_on_the_writers_thread_warns_once(ingest, monkeypatch, caplog, fault):
    if fault == "raises":
        monkeypatch.setattr(Steps, "started", lambda *_: 1 / 0)
    else:
        monkeypatch.setattr(_hooks, "MAX_CALLS", 3)
    scheduler = Watched(fake_vllm.config())
    (stream,) = _stream._sender.streams
    with stream._pumping:
        scheduler.add_request(Request("a"))
        for _ in range(3):
            step(scheduler)
    assert "step" not in [line["type"] for line in ingest.read()]
    assert step(scheduler)[0].outputs
    (warning,) = warnings(caplog)
    assert "telemetry is off, and serving goes on" in warning
