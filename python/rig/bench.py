"""Times the plugin on vLLM's real scheduler at batch 256, beside vLLM's own stats code.

Run it with the Python that has vLLM. It uses the offline LLM class, in one process.
"""

import itertools
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

BATCH, STEPS, WARM_UP = 256, 400, 50
RIG = Path(__file__).resolve().parent

spent = defaultdict(float)  # seconds in the current step, by part


def timed(owner, name, part):
    inner = getattr(owner, name)

    def outer(*args, **kwargs):
        start = time.perf_counter()
        result = inner(*args, **kwargs)
        spent[part] += time.perf_counter() - start
        return result

    setattr(owner, name, outer)


def time_vllms_stats():
    """Time its work for each output in one loop, so that the timer's cost is not in it."""
    from vllm.v1.engine.output_processor import OutputProcessor
    from vllm.v1.metrics.loggers import PrometheusStatLogger

    update, record = OutputProcessor._update_stats_from_output, PrometheusStatLogger.record
    calls = []

    def update_and_record(*args, **kwargs):
        for call in calls:
            update(*call)
        calls.clear()
        record(*args, **kwargs)

    OutputProcessor._update_stats_from_output = lambda *args: calls.append(args)
    PrometheusStatLogger.record = update_and_record
    timed(PrometheusStatLogger, "record", "vLLM's own stats")


def drain(listener, received):
    with listener.accept()[0] as connection:
        while data := connection.recv(1 << 20):
            received.append(data)


def main(folder):
    sys.path[:0] = [str(RIG), str(RIG.parent / "src")]
    os.environ.update(
        PYTHONPATH=str(RIG),
        OTELLLM_SOCKET=f"{folder}/ingest.sock",
        VLLM_ENABLE_V1_MULTIPROCESSING="0",
        VLLM_NO_USAGE_STATS="1",
        VLLM_LOGGING_LEVEL="ERROR",
        VLLM_HOST_IP="127.0.0.1",
        VLLM_USE_V1="1",
        HF_HUB_OFFLINE="1",
    )
    import vllm
    from fakegpu import worker

    from otelllm_vllm import TelemetryMixin

    listener = socket.create_server(os.environ["OTELLLM_SOCKET"], family=socket.AF_UNIX)
    received = []
    threading.Thread(target=drain, args=(listener, received), daemon=True).start()
    worker.STEP_SECONDS, worker.TOKEN_SECONDS, worker.SEQUENCE_SECONDS = 0.01, 0, 0
    timed(TelemetryMixin, "_TelemetryMixin__tell", "plugin, scheduler's thread")
    time_vllms_stats()

    engine = vllm.LLM(
        str(RIG / "model"),
        scheduler_cls="otelllm_vllm.Scheduler",
        worker_cls="fakegpu.worker.FakeWorker",
        max_model_len=1024,
        max_num_seqs=BATCH,
        enforce_eager=True,
        disable_log_stats=False,
    ).llm_engine
    ids = (f"chatcmpl-{i:032x}" for i in itertools.count())

    def add(max_tokens):
        params = vllm.SamplingParams(max_tokens=max_tokens, ignore_eos=True, detokenize=False)
        engine.add_request(next(ids), "hi", params)

    def step():  # one sequence finishes in each, and one takes its place
        add(BATCH)
        engine.step()

    for i in range(BATCH):
        add(i + 1)
    for _ in range(WARM_UP):
        step()

    (writer,) = (t for t in threading.enumerate() if t.name == "otelllm-writer")
    writer_clock = time.pthread_getcpuclockid(writer.ident)
    writer_start = time.clock_gettime(writer_clock)
    samples = defaultdict(list)
    for _ in range(STEPS):
        spent.clear()
        step()
        for part, seconds in spent.items():
            samples[part].append(seconds)
    writer_seconds = time.clock_gettime(writer_clock) - writer_start

    lines = b"".join(received).splitlines()
    full = [line for line in lines if line.count(b'"scheduled"') >= BATCH - 2]
    if len(full) < STEPS:
        sys.exit(f"only {len(full)} full steps reached the socket")
    print(f"vLLM {vllm.__version__}, batch {BATCH}, {STEPS} steps; microseconds a step")
    for part, seconds in samples.items():
        print(f"{statistics.median(seconds) * 1e6:6.0f}  {part} (median)")
    print(f"{writer_seconds / STEPS * 1e6:6.0f}  plugin, writer's thread (mean CPU time)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
