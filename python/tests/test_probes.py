"""Any Python engine gets evidence, with no call of its own. The GPU here is a fake."""

import gc
import sys
import threading
import time
from types import SimpleNamespace

import pytest
from fakes import eventually, warnings

import otelllm
from otelllm import _probes, _watchdog, _writer
from otelllm._hooks import Hooks
from otelllm._probes import cgroup, nvml


@pytest.fixture
def probes(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(cgroup, "ROOT", tmp_path)
    monkeypatch.setattr(_probes, "SEARCH_SECONDS", 0)
    found = []
    probes = _probes.Probes(lambda reason, start, end: found.append((reason, end - start)))
    probes.found, callbacks = found, gc.callbacks.copy()
    yield probes
    gc.callbacks[:] = callbacks


def evidence(lines):
    return [line for line in lines if line["type"] == "evidence"]


@pytest.mark.parametrize("role", ["scheduler", "worker", "frontend"])
def test_a_collection_is_told_before_its_step(ingest, probes, monkeypatch, role):
    monkeypatch.setattr(_writer, "_probes", _probes.Probes(_writer._send_evidence))
    heap = [[] for _ in range(500_000)]
    with otelllm.Engine("m", group="g", role=role) as engine, engine.start_step(number=1):
        start = time.monotonic()
        gc.collect()
        end = time.monotonic()
    del heap
    *before, _step = ingest.read()
    during = [e["reason"] for e in evidence(before) if start < e["t_end"] <= end]
    assert during == ([] if role == "frontend" else ["gc"])


def test_compilers_are_hooked_once_they_are_imported(probes, monkeypatch):
    probes.start()
    heard, starts, ends = [], [], []
    triton = SimpleNamespace(listener=lambda **kwargs: heard.append(kwargs["cache_hit"]))
    dynamo = SimpleNamespace(
        start_callbacks=starts,
        register_start_callback=starts.append,
        register_end_callback=ends.append,
    )
    monkeypatch.setitem(sys.modules, "triton.knobs", SimpleNamespace(compilation=triton))
    monkeypatch.setitem(
        sys.modules, "torch._dynamo.callback", SimpleNamespace(callback_handler=dynamo)
    )
    probes.poll()
    probes.poll()
    triton.listener(times=SimpleNamespace(total=2_500_000), cache_hit=False)
    (start,), (end,) = starts, ends
    start(None)
    time.sleep(0.01)
    end(None)
    first, second = (seconds for reason, seconds in probes.found if reason == "compile")
    assert (first, heard) == (pytest.approx(2.5), [False])
    assert second >= 0.01


def test_a_probe_that_fails_is_off_and_says_so_once(probes, monkeypatch, caplog):
    triton = SimpleNamespace(listener=None)
    monkeypatch.setitem(sys.modules, "triton.knobs", SimpleNamespace(compilation=triton))
    probes.start()
    triton.listener(another_signature=1)
    triton.listener(times=SimpleNamespace(total=2_500_000))
    (warning,) = warnings(caplog)
    assert "evidence for compile is off" in warning
    assert "compile" not in dict(probes.found)


@pytest.mark.parametrize(
    ("member", "limit", "quota", "unlimited", "counter"),
    [
        ("0::/pod/container", "pod/cpu.max", "50000 100000", "max 100000", "throttled_usec {}000"),
        (
            "3:cpu,cpuacct:/docker/x",
            "cpu/cpu.cfs_quota_us",
            "50000",
            "-1",
            "throttled_time {}000000",
        ),
    ],
)
def test_a_quota_is_found_and_its_throttling_measured(
    probes, tmp_path, member, limit, quota, unlimited, counter
):
    (tmp_path / "cgroup").write_text(f"4:cpuset:/\n{member}\n")
    limit = tmp_path / limit
    limit.parent.mkdir()

    def poll(setting, milliseconds):
        limit.write_text(setting)
        limit.with_name("cpu.stat").write_text(f"nr_throttled 7\n{counter.format(milliseconds)}\n")
        return [(reason, round(seconds, 6)) for reason, _, _, seconds in probes.poll()]

    probes.start()
    assert poll(unlimited, 500) == poll(quota, 900) == []
    assert poll(quota, 960) == [("cpu", 0.06)]
    assert poll(quota, 960) == []


def test_a_delay_is_placed_in_the_longest_time_without_a_step():
    steps = [{"type": "step", "t_end": t} for t in (10.01, 10.07, 10.08)]
    cpu, device = _probes.place([("cpu", 10, 10.1, 0.05), ("gpu", 10, 11, 1)], steps)
    assert (cpu["t_start"], cpu["t_end"]) == pytest.approx((10.02, 10.07))
    assert (device["t_start"], device["t_end"]) == (10, 11)


class FakeDriver:
    """libcuda and NVML, for two GPUs of which the process uses the second."""

    def __init__(self):
        self.reasons, self.clock, self.status, self.asked = 0, 1980, 0, set()

    def __getattr__(self, name):
        def function(*args):
            match name, args:
                case "cuDeviceGetCount", (count,):
                    count[0] = 2
                case "cuDeviceGet", (device, ordinal):
                    device[0] = ordinal
                case "cuDevicePrimaryCtxGetState", (device, _, active):
                    active[0] = device.value == 1
                case "cuDeviceGetPCIBusId", (bus, _, device):
                    bus.value = b"0000:%d" % device.value
                case "nvmlDeviceGetHandleByPciBusId_v2", (bus, _):
                    self.asked.add(bus)
                    return self.status
                case "nvmlDeviceGetCurrentClocksThrottleReasons", (_, reasons):
                    reasons[0] = self.reasons
                case "nvmlDeviceGetClockInfo" | "nvmlDeviceGetMaxClockInfo", (_, _, clock):
                    clock[0] = 1980 if "Max" in name else self.clock
                case _:
                    assert name == "nvmlInit_v2"
            return 0

        function.__name__ = name
        return function


@pytest.mark.parametrize(
    ("reasons", "clock", "throttled"),
    [
        (0x40, 1400, True),
        (0x40, 1800, False),
        (0x04, 1400, False),  # a healthy GPU in a long prefill
        (0x04, 900, True),
        (0x01, 300, False),  # idle
    ],
)
def test_only_a_throttle_that_costs_speed_counts(reasons, clock, throttled):
    driver = FakeDriver()
    driver.reasons, driver.clock = reasons, clock
    assert nvml._is_throttled(driver, b"") == throttled


def test_the_gpu_in_use_is_watched_until_it_fails(probes, monkeypatch, caplog):
    driver = FakeDriver()
    monkeypatch.setattr(nvml, "POLL_SECONDS", 0.001)
    monkeypatch.setattr(nvml, "_loaded_cuda", lambda: driver)
    monkeypatch.setattr(nvml, "_load_nvml", lambda: driver)
    probes.start()
    assert probes.poll() == []
    driver.reasons, driver.clock = 0x20, 900
    eventually(lambda: [reason for reason, *_ in probes.poll()] == ["device_throttle"])
    driver.status = 15
    eventually(lambda: not probes.poll() and warnings(caplog))
    assert (probes.poll(), len(warnings(caplog)), driver.asked) == ([], 1, {b"0000:1"})


@pytest.mark.parametrize("place", ["step", "pause", "worker"])
def test_a_hang_names_its_code_while_it_lasts(ingest, monkeypatch, place):
    monkeypatch.setattr(_watchdog, "MIN_HANG_SECONDS", 0.02)
    released = threading.Event()

    def planted(prompt="secret"):
        released.wait()

    def serve():
        role = "worker" if place == "worker" else "scheduler"
        with otelllm.Engine("m", group="g", role=role) as engine:
            engine.start_request().queued()
            worker = SimpleNamespace(execute=planted)
            if place == "worker":
                engine._stream.hooks = hooks = Hooks("vllm", "the worker")
                hooks.engine = engine
                hooks.wrap(worker, "execute")
            elif place == "step":
                engine.start_step()
            else:
                engine.start_step().end()
            worker.execute()

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        first, second = (ingest.read(until="evidence")[-1] for _ in range(2))
    finally:
        released.set()
        thread.join()
    assert first["reason"] == "stack"
    assert " < planted (test_probes.py:" in first["where"]
    assert "secret" not in first["where"]
    assert second["t_end"] - first["t_start"] >= 1.5 * (first["t_end"] - first["t_start"])


def test_a_long_stack_ends_with_a_whole_frame():
    def a_function_with_a_name_as_long_as_an_engines(depth):
        if depth:
            return a_function_with_a_name_as_long_as_an_engines(depth - 1)
        return _watchdog._stack(sys._getframe())

    stack = a_function_with_a_name_as_long_as_an_engines(9)
    assert len(stack) <= 256
    assert [frame.endswith(")") for frame in stack.split(" < ")] == [True] * 3


def test_an_idle_or_paused_engine_does_not_hang(ingest, monkeypatch, caplog):
    monkeypatch.setattr(_watchdog, "MIN_HANG_SECONDS", 0.02)
    monkeypatch.delattr(sys, "_current_frames")  # it takes a lock that every new thread needs
    with otelllm.Engine("m") as engine, otelllm.Engine("m", group="g", role="worker"):
        with engine._stream._pumping:
            engine.start_step().end()
            request = engine.start_request()
            request.queued()
            request.waiting("paused")
        time.sleep(0.1)
    lines = ingest.read()
    ingest.next_connection()
    assert evidence(lines + ingest.read()) == warnings(caplog) == []
