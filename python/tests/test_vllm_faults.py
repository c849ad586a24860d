"""The plugin is on only when asked, counts once, and keeps its own faults from vLLM."""

import sys
from types import SimpleNamespace as Bag

import fake_vllm
import pytest
from fake_vllm import Request, step
from fakes import warnings

from otelllm import _hooks, _stream, _vllm, _writer
from otelllm._vllm.frontend import watch_frontend
from otelllm._vllm.scheduler import watch_scheduler
from otelllm._vllm.worker import watch_worker


class Watched(fake_vllm.Scheduler):
    def __init__(self, config):
        super().__init__(config)
        watch_scheduler(self)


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


def test_a_fault_in_finding_evidence_turns_off_only_that(ingest, caplog, monkeypatch):
    monkeypatch.setattr(_hooks, "MIN_EVIDENCE_SECONDS", 0)
    scheduler = Watched(fake_vllm.config())
    scheduler.add_request(Request("a"))
    for _ in range(2):
        assert scheduler.structured_output_manager.grammar_bitmask("a new form") == "masks"
        step(scheduler)
    scheduler.shutdown()
    assert [line["type"] for line in ingest.read()].count("step") == 2
    (warning,) = warnings(caplog)
    assert "the evidence for grammar is off, and serving goes on: TypeError" in warning


@pytest.fixture
def vllm(monkeypatch):
    """Stands in for two of vLLM's modules."""
    module = Bag(
        Scheduler=type("Scheduler", (fake_vllm.Scheduler,), {}),
        get_env_vars_to_copy=lambda destination: {"VLLM_HOST_IP"},
    )
    for name in ("vllm.v1.core.sched.scheduler", "vllm.v1.engine.utils"):
        monkeypatch.setitem(sys.modules, name, module)
    _vllm._hook_vllm.cache_clear()
    return module


def test_the_plugin_does_nothing_without_a_socket(vllm, monkeypatch, caplog):
    monkeypatch.delenv("OTELLLM_SOCKET")
    _vllm.register()
    assert "schedule" not in vars(vllm.Scheduler(fake_vllm.config()))
    assert not caplog.records


def test_a_missing_part_does_not_stop_the_others(vllm, ingest, caplog):
    _vllm.register()
    assert len(warnings(caplog)) == 3
    scheduler = vllm.Scheduler(fake_vllm.config())
    scheduler.add_request(Request("a"))
    scheduler.shutdown()
    first, *rest = ingest.read()
    assert first["group"] == "vllm/m"
    assert [line["type"] for line in rest] == ["restate", "arrive", "queued"]


def test_rays_actors_get_our_variables(vllm):
    _vllm.register()
    assert vllm.get_env_vars_to_copy(destination="actor") >= {"VLLM_HOST_IP", "OTELLLM_SOCKET"}


@pytest.mark.parametrize(("rank", "engines"), [(0, 1), (1, 0), (3, 0), (4, 1), (5, 0)])
def test_under_torchrun_one_process_of_each_replica_reports(monkeypatch, caplog, rank, engines):
    monkeypatch.setenv("RANK", str(rank))
    config = fake_vllm.config(
        distributed_executor_backend="external_launcher",
        tensor_parallel_size=2,
        pipeline_parallel_size=2,
    )
    scheduler = Watched(config)
    if not engines:
        watch_frontend(Bag(output_processor=None, vllm_config=config))
        watch_worker(Bag(worker=scheduler, rpc_rank=0, vllm_config=config))
    assert len(_writer.streams) == engines
    assert not [warning for warning in warnings(caplog) if "is off" in warning]


def test_a_worker_on_another_node_than_its_scheduler_says_that_it_is_not_watched(caplog):
    watch_worker(Bag(worker=Bag(), rpc_rank=4, vllm_config=fake_vllm.config(node_rank_within_dp=1)))
    assert warnings(caplog) == ["otelllm: rank 4 is not watched: its scheduler is elsewhere."]
    assert not _writer.streams


@pytest.mark.parametrize("fault", ["raises", "falls behind"])
def test_a_fault_on_the_writers_thread_warns_once(ingest, monkeypatch, caplog, fault):
    if fault == "raises":
        monkeypatch.setattr(_vllm.steps.Steps, "ended", lambda *_: 1 / 0)
    else:
        monkeypatch.setattr(_stream, "MAX_NOTES", 3)
    scheduler = Watched(fake_vllm.config())
    (stream,) = _writer.streams
    with stream._pumping:
        scheduler.add_request(Request("a"))
        for _ in range(3 if fault == "raises" else 5):
            step(scheduler)
    lines = ingest.read()
    assert "step" not in [line["type"] for line in lines]
    assert (lines[-1]["type"], lines[-1]["lines"]) == ("lost", 3 if fault == "raises" else 4)
    assert step(scheduler)[0].outputs
    (warning,) = warnings(caplog)
    assert "telemetry is off, and serving goes on" in warning
