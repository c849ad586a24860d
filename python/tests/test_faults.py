"""Nothing that goes wrong on our side reaches the scheduler, and every loss is told."""

import os
import sys
import threading
import time
from types import ModuleType, SimpleNamespace

import fakes
import pytest
from fakes import Request, step

import otelllm_vllm
from otelllm_vllm import _ledger, _link, _writer


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def warnings(caplog):
    return [r.getMessage() for r in caplog.records if r.levelname == "WARNING"]


def test_restates_after_ingest_restarts(scheduler, ingest, caplog):
    scheduler.add_request(Request("a"))
    step(scheduler)
    scheduler.add_request(Request("b"))
    ingest.read(until="step")
    ingest.read(until="queued")
    ingest.close()
    eventually(lambda: warnings(caplog))  # the engine is idle, and still notices
    os.remove("ingest.sock")

    again = fakes.Ingest("ingest.sock")
    engine, restate = again.read(until="restate")
    again.close()
    assert engine["type"] == "engine"
    a, b = restate["requests"]
    assert (a["id"], a["generated"], a["running"]) == ("a", 1, True)
    assert (b["id"], b["generated"], b["running"]) == ("b", 0, False)
    assert a["t_arrive"] <= a["t_queued"] <= a["t_scheduled"] <= b["t_queued"]


def test_serves_and_warns_once_without_ingest(start, caplog):
    scheduler = start()
    scheduler.add_request(Request("a"))
    for _ in range(100):
        assert step(scheduler)[0].outputs
    scheduler.shutdown()
    (warning,) = warnings(caplog)
    assert "cannot reach `otelllm ingest` at ingest.sock" in warning


def test_slow_ingest_gets_each_line_or_its_count(ingest, monkeypatch):
    monkeypatch.setattr(_link, "MAX_BACKLOG", 1000)
    link = _link.Link({}, lambda t: _ledger.line("restate", t))
    link.pump()
    for i in range(2000):  # far more than a socket holds
        link.add([_ledger.line("tick", i, padding="x" * 1000)])
        link.pump()
    ingest.read(until="restate")
    got = []
    reader = threading.Thread(target=lambda: got.extend(ingest.read(until="restate")))
    reader.start()
    eventually(lambda: link.pump() or not reader.is_alive())
    link.close()
    *ticks, lost, _ = got
    assert [tick["t"] for tick in ticks] == list(range(len(ticks)))
    assert 0 < lost["lines"] == 2000 - len(ticks)


def test_starved_writer_is_given_a_snapshot(ingest, start, monkeypatch):
    monkeypatch.setattr(_writer, "MAX_NOTES", 5)
    awake, forward = threading.Event(), _writer.Writer._forward
    monkeypatch.setattr(_writer.Writer, "_forward", lambda *args: awake.wait() and forward(*args))
    scheduler = start()
    scheduler.add_request(Request("gone", max_tokens=1))
    scheduler.add_request(Request("a"))
    for _ in range(20):
        step(scheduler)
    awake.set()
    scheduler.shutdown()
    _, _, lost, restate, *steps = ingest.read()
    (a,) = restate["requests"]
    assert (a["id"], a["running"], a["generated"] + len(steps)) == ("a", True, 20)
    assert lost["lines"] + len(steps) == 22


@pytest.mark.parametrize("where", ["start", "scheduler's thread", "writer's thread"])
def test_own_fault_warns_once_and_serving_goes_on(ingest, start, monkeypatch, caplog, where):
    config = fakes.config()
    if where == "start":
        del config.cache_config.block_size
    scheduler = start(config)
    if where == "scheduler's thread":
        del scheduler.kv_cache_manager
    if where == "writer's thread":
        monkeypatch.delattr(_ledger.Ledger, "_step")
    scheduler.add_request(Request("a"))
    for _ in range(3):
        assert step(scheduler)[0].outputs
    scheduler.shutdown()
    assert scheduler.is_shut_down
    (warning,) = warnings(caplog)
    assert "telemetry is off, and serving goes on: AttributeError" in warning


def test_the_schedulers_own_exception_passes_through(scheduler):
    with pytest.raises(TypeError, match="nonsense"):
        scheduler.schedule(nonsense=1)


@pytest.fixture
def vllm(monkeypatch):
    """Stand-ins for the classes among which the plugin chooses."""
    classes = {}
    for key, module, name in [
        ("sync", "vllm.v1.core.sched.scheduler", "Scheduler"),
        ("async", "vllm.v1.core.sched.async_scheduler", "AsyncScheduler"),
        ("V0", "vllm.core.scheduler", "Scheduler"),
    ]:
        classes[key] = type(name, (fakes.Scheduler,), {})
        monkeypatch.setitem(sys.modules, module, ModuleType(module))
        setattr(sys.modules[module], name, classes[key])
    return classes


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_extends_the_scheduler_that_vllm_would_choose(vllm, ingest, kind):
    scheduler = otelllm_vllm.Scheduler(vllm_config=fakes.config(is_async=kind == "async"))
    scheduler.shutdown()
    assert isinstance(scheduler, vllm[kind])
    assert ingest.read()[0]["type"] == "engine"


def test_v0_engine_gets_its_own_scheduler(vllm, caplog):
    assert type(otelllm_vllm.Scheduler(SimpleNamespace())) is vllm["V0"]
    (warning,) = warnings(caplog)
    assert "V0 engine" in warning
