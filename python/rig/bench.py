"""Times the plugin on vLLM's real scheduler at batch 256, beside vLLM's own stats code.

Run it with the Python that has vLLM. It uses the offline LLM class, so that the frontend, the
scheduler and the worker, and the plugin's part in each, are all in this process.
"""

import itertools
import json
import multiprocessing
import os
import socket
import statistics
import sys
import tempfile
import threading
import time
import timeit
from collections import Counter, defaultdict
from pathlib import Path

BATCH, STEPS, WARM_UP = 256, 400, 50
RIG = Path(__file__).resolve().parent

HOOKS, WRITER, STATS = "the plugin's hooks", "the plugin's own threads", "vLLM's own stats code"
COLLECTOR = "the callback of Python's collector"
spent = defaultdict(float)  # seconds in the current step, by part


def timed(owner, name, part, sign=1):
    inner, clock = getattr(owner, name), time.perf_counter

    def outer(*args, **kwargs):
        start = clock()
        result = inner(*args, **kwargs)
        spent[part] += sign * (clock() - start)
        return result

    setattr(owner, name, outer)


def time_hooks():
    """Time each hooked function, less the function itself.

    Return a function that takes the hooks out from between the timers, so that what is then
    measured is the timers' own cost.
    """
    from otelllm._hooks import Hooks

    wrap, unhooked = Hooks.wrap, []

    def wrap_and_time(hooks, owner, name, *args, **kwargs):
        timed(owner, name, HOOKS, -1)
        unhooked.append((owner, name, getattr(owner, name)))
        wrap(hooks, owner, name, *args, **kwargs)
        timed(owner, name, HOOKS)

    def remove_hooks():
        for owner, name, inner in unhooked:
            setattr(owner, name, inner)
            timed(owner, name, HOOKS)

    Hooks.wrap = wrap_and_time
    return remove_hooks


def median_costs(step):
    """Neither the hooks nor vLLM's stats wait, so their time in the median step is their CPU."""
    samples = []
    for _ in range(STEPS):
        spent.clear()
        step()
        samples.append(spent.copy())
    parts = HOOKS, COLLECTOR, STATS
    return {part: statistics.median(sample[part] for sample in samples) for part in parts}


def own_threads_cpu():
    ours = (thread for thread in threading.enumerate() if thread.name.startswith("otelllm-"))
    return sum(time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) for thread in ours)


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
    timed(PrometheusStatLogger, "record", STATS)


def time_chunk_hook():
    """Return what the server's hook adds to sending one chunk for each member of a step."""
    from otelllm._asgi import Call
    from otelllm._hooks import Hooks

    def send(message):
        pass

    calls = [Call({"path": "/v1/chat/completions", "headers": []}, b"") for _ in range(BATCH)]
    for call in calls:
        call.claim()
    hooked = [call.watch(send, Hooks("vllm", "the server")) for call in calls]
    chunk = {"type": "http.response.body", "body": b'data: {"id":"a"}', "more_body": True}

    def median_step(senders):
        return statistics.median(
            timeit.repeat(lambda: [f(chunk) for f in senders], number=1, repeat=STEPS)
        )

    return median_step(hooked) - median_step([send] * BATCH)


def start_ingest(path, events):
    """Stand in for ingest, in a process of its own as that is, and save the events in a file."""
    listener = socket.create_server(path, family=socket.AF_UNIX)

    def drain(connection):
        with connection, connection.makefile("rb") as lines, open(events, "ab", 0) as file:
            for line in lines:
                if line == b'{"type":"key"}\n':
                    connection.sendall(b"key\n")
                else:
                    file.write(line)

    def serve():
        while True:
            threading.Thread(target=drain, args=(listener.accept()[0],)).start()

    process = multiprocessing.get_context("fork").Process(target=serve, daemon=True)
    process.start()
    return process


def check(lines):
    """Stop unless all three parts of the plugin have reported all along."""
    events = [json.loads(line) for line in lines]
    counts = Counter(event["type"] for event in events)
    full = sum(e.get("decoding", 0) + len(e.get("requests", ())) >= BATCH - 2 for e in events)
    fingerprints = sum("fingerprint" in event for event in events)
    if min(full, fingerprints, counts["finish"], counts["work"]) < STEPS or counts["lost"]:
        sys.exit(f"only {full} full steps reached the socket, among {dict(counts)}")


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
    events = Path(folder, "events.jsonl")
    ingest = start_ingest(os.environ["OTELLLM_SOCKET"], events)
    import vllm
    from fakegpu import worker

    from otelllm._probes import Probes
    from otelllm._writer import POLL_SECONDS

    worker.STEP_SECONDS, worker.TOKEN_SECONDS, worker.SEQUENCE_SECONDS = 0.01, 0, 0
    remove_hooks = time_hooks()
    timed(Probes, "_collecting", COLLECTOR)
    time_vllms_stats()

    engine = vllm.LLM(
        str(RIG / "model"),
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

    start, writer_start = time.monotonic(), own_threads_cpu()
    cost = median_costs(step)
    cost[WRITER] = (own_threads_cpu() - writer_start) / STEPS
    # Much of the writer's cost is for each pass, so it rises when other work slows the steps.
    steps_a_pass = STEPS * POLL_SECONDS / (time.monotonic() - start)

    time.sleep(2 * POLL_SECONDS)
    check(events.read_text().splitlines())
    remove_hooks()
    timers = median_costs(step)[HOOKS]
    ingest.kill()
    cost[HOOKS] -= timers
    print(f"vLLM {vllm.__version__}, batch {BATCH}, {STEPS} steps; microseconds of CPU a step")
    for part in (HOOKS, WRITER, STATS):
        print(f"{cost[part] * 1e6:6.0f}  {part}")
    print(f"{timers * 1e6:6.0f}  the timers around the hooks, which are not counted above")
    print(f"The writer took about {steps_a_pass:.0f} steps in each pass.")
    print(f"plugin_vs_vllm_stats {(cost[HOOKS] + cost[WRITER]) / cost[STATS]:.3f}")
    print(f"gc_callback_vs_vllm_stats {cost[COLLECTOR] / cost[STATS]:.3f}")
    print(f"chunk_hook_vs_vllm_stats {time_chunk_hook() / cost[STATS]:.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)
