"""The package with the real command: what is called here is what is counted there."""

import json
import os
import random
import re
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import otelllm
from otelllm import _roster

PACKAGE = Path(__file__).parents[1]
BAD_VALUES = ("3", -1, 1.5, float("nan"), object(), [[]], {(1,): 2}, 10**5000)


@pytest.fixture(scope="session")
def command(tmp_path_factory):
    path = tmp_path_factory.mktemp("bin") / "otelllm"
    build = ["go", "build", "-buildvcs=false", "-o", path, "./cmd/otelllm"]
    subprocess.run(build, cwd=PACKAGE.parent, check=True)
    return path


def live(engine, dice, careless):
    """Make random calls on an engine, and return the totals that they should give."""
    want, waiting, running, ended = Counter(), [], [], []

    def some(requests, share):
        return [r for r in requests if dice.random() < share]

    def bad(good):
        return dice.choice(BAD_VALUES) if careless and dice.random() < 0.2 else good

    def leave(request, outcome):
        (running if request in running else waiting).remove(request)
        ended.append(request)
        want[outcome] += 1

    for _ in range(150):
        for _ in range(dice.randrange(3)):
            prior = bad(dice.choice([None, None, 7]))
            request = engine.start_request(prompt_tokens=8, prior_tokens=prior, max_tokens=bad(99))
            request.queued()
            waiting.append(request)
        with engine.start_step() as step:
            evicted = some(running, 0.03)
            for request in evicted:
                step.preempt(request)
                running.remove(request)
            idle, admitted = some(running, dice.choice([0, 0, 0.3])), some(waiting, 0.5)
            batch = [request for request in running if request not in idle]
            style = dice.choice(["rows", "batch", "rest"])
            if style == "batch":
                step.decode(batch + some(ended[-2:], 0.3))
            if style == "rest":
                step.decode_rest()
                for request in idle:
                    step.pass_over(request)
            told = batch if style == "rows" else some(batch, 0.1)
            want["tokens"] += len(batch) - len(told)
            for request in told + admitted:
                step.schedule(request, bad(8 if request in admitted else 1))
                step.output(request, new := bad(tokens := dice.randrange(3)))
                want["tokens"] += tokens if new is tokens else 0
            if careless and dice.random() < 0.05:
                step.output(f"never started {dice.random()}")
            waiting[:] = [r for r in waiting if r not in admitted] + evicted
            running += admitted
            want["preemptions"] += len(evicted)
            for request in some(batch + admitted, 0.08):
                if dice.random() < 0.3:
                    request.finish("length")  # a handler that is ahead of the step
                    leave(request, "length")
                else:
                    step.finish(request, outcome := bad("stop"))
                    leave(request, "stop" if outcome == "stop" else "abandoned")
        for request in some(running + waiting, 0.01):
            outcome, end = dice.choice([("abort", request.abort), ("error", request.fail)])
            end()
            leave(request, outcome)
    return want + Counter(running=len(running), waiting=len(waiting))


SERIES = {
    "tokens": "vllm:generation_tokens_total",
    "preemptions": "vllm:num_preemptions_total",
    "running": "vllm:num_requests_running",
    "waiting": "vllm:num_requests_waiting",
}


@pytest.mark.parametrize("careless", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_random_history_gives_its_totals(command, ingest, monkeypatch, seed, careless):
    # No restate may hide a miscount in one half of the seeds, or add one in the other.
    monkeypatch.setattr(_roster, "RESTATE_SECONDS", 0.001 if seed % 2 else 1e6)
    lines = []
    reader = threading.Thread(target=lambda: lines.extend(ingest.read()))
    reader.start()
    with otelllm.Engine("m") as engine:
        want = live(engine, random.Random(seed), careless)
    reader.join()
    # Marked as a recording of ingest's, which is played however many of its lines are bad.
    text = "".join(json.dumps(line | {"stream_id": 1}) + "\n" for line in lines)
    replay = subprocess.run([command, "replay", "-"], input=text, capture_output=True, text=True)

    got = Counter()
    for name, series in SERIES.items():
        got[name] = float(re.search(rf"^{series}{{.*}} (\S+)", replay.stdout, re.M)[1])
    for outcome, n in re.findall(
        r'^otelllm_requests_total.*outcome="(\w+)"} (\S+)', replay.stdout, re.M
    ):
        got[outcome] = float(n)
    assert +got == want
    assert ("warning" in replay.stderr) == careless


def run(command, program, *flags):
    path = f"{command.parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        [
            command,
            "run",
            "--metrics-addr",
            "127.0.0.1:0",
            *flags,
            "--",
            sys.executable,
            "-c",
            program,
        ],
        env=os.environ
        | {"PATH": path, "PYTHONPATH": str(PACKAGE / "src"), "XDG_STATE_HOME": os.getcwd()},
        capture_output=True,
        text=True,
        check=True,
    )


@pytest.mark.parametrize(
    ("group", "requests", "size"), [(None, 50, "8MiB"), ("g", 50, "8MiB"), (None, 9000, "1MiB")]
)
def test_a_window_has_all_that_was_done_or_says_so(command, group, requests, size):
    program = f"""
import json, otelllm
engine = otelllm.Engine("m", group={group!r})
for _ in range({requests}):
    with engine.start_request(prompt_tokens=3) as request:
        request.output()
        request.finish()
print(json.dumps(otelllm.window(60)))
"""
    result = run(command, program, "--recorder-size", size)
    figures = json.loads(result.stdout)
    if size == "1MiB":
        assert figures["otelllm/incomplete"] == 1
        assert "are incomplete" in result.stderr
    else:
        assert figures["otelllm/requests/count"] == requests
        assert "otelllm/incomplete" not in figures


def test_a_window_with_nothing_in_it_counts_none(command):
    result = run(command, "import otelllm; print(otelllm.window()['otelllm/requests/count'])")
    assert result.stdout == "0\n"


def test_ingest_takes_a_replys_id_after_the_frontends_ending(command):
    """SGLang's plugin learns that id only once the request has ended."""
    engine, row = {"type": "engine", "model": "m", "group": "g"}, {"id": "a", "finish": "stop"}
    scheduler = [
        engine,
        {"type": "arrive", "t": 0, "id": "a"},
        {"type": "step", "t_start": 0, "t_end": 1, "requests": [row | {"new": 1}]},
    ]
    frontend = [
        engine | {"role": "frontend"},
        {"type": "arrive", "t": 0, "id": "a"},
        {"type": "finish", "t": 1.1, "id": "a"},
        {"type": "update", "t": 1.2, "id": "a", "aliases": ["msg_1"]},
    ]
    lines = [
        line | {"stream_id": i} for i, part in enumerate([scheduler, frontend]) for line in part
    ]
    Path("events").write_text("".join(json.dumps(line) + "\n" for line in lines))
    subprocess.run([command, "replay", "events", "--traces-out", "traces"], check=True)
    subprocess.run([command, "explain", "traces", "--request", "msg_1"], check=True)
