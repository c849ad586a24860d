"""The handles' calls come out as the right lines, however they are used or misused."""

import asyncio
import multiprocessing
import random
import threading
from collections import Counter

import pytest
from fakes import full_rows

import otelllm
from otelllm import _roster


@pytest.fixture
def engine(ingest):
    with otelllm.Engine("m") as engine:
        ingest.read(until="restate")
        yield engine


@pytest.fixture
def sent(engine, ingest):
    """Return a function that closes the engine and gives its lines."""

    def sent():
        closer = threading.Thread(target=engine.close, args=(30,))
        closer.start()
        lines = ingest.read()
        closer.join()
        return lines

    return sent


def types(lines):
    return [line["type"] for line in lines]


def test_a_request_and_its_step(engine, sent):
    with engine.start_request("a", prompt_tokens=9, tenant="t", aliases=["b"], at=1) as request:
        request.add_stage("tokenize", 1, 2)
        request.queued(at=2)
        request.waiting("grammar", at=2)
        step = engine.start_step(at=3)
        step.schedule(request, 5)
        step.cached("a", 4)
        step.output(request)
        step.output(request, 2)
        step.finish(request, "length")
        step.lookups("prefix", 9, 4)
        step.lookups("multimodal", 2, 1)
        step.add_phase("forward", 3, 4, rank=1)
        step.end(at=4)
        step.end(at=5)
    row = {"id": "a", "scheduled": 5, "cached": 4, "new": 3, "finish": "length"}
    assert sent() == [
        {"type": "arrive", "t": 1, "id": "a", "prompt_tokens": 9, "tenant": "t", "aliases": ["b"]},
        {"type": "stage", "id": "a", "name": "tokenize", "t_start": 1, "t_end": 2},
        {"type": "queued", "t": 2, "id": "a"},
        {"type": "waiting", "t": 2, "id": "a", "cause": "grammar"},
        {
            "type": "step",
            "t_start": 3,
            "t_end": 4,
            "requests": [row],
            "prefix_queries": 9,
            "prefix_hits": 4,
            "mm_queries": 2,
            "mm_hits": 1,
            "phases": [{"name": "forward", "t_start": 3, "t_end": 4, "rank": 1}],
        },
    ]


@pytest.mark.parametrize(
    ("raised", "type_", "reason"),
    [
        (MemoryError("the prompt"), "error", "MemoryError"),
        (asyncio.CancelledError(), "abort", None),
        (GeneratorExit(), "abort", None),
    ],
)
def test_an_exception_ends_the_request_and_passes(engine, sent, raised, type_, reason):
    with pytest.raises(type(raised)), engine.start_request(), engine.start_step():
        raise raised
    _, step, ending = sent()
    assert (ending["type"], ending.get("reason"), step.get("error")) == (type_, reason, reason)


@pytest.mark.parametrize("finisher", ["handler", "step", "nobody"])
def test_a_handler_that_ends_before_the_step_loses_no_token(engine, sent, finisher):
    with engine.start_step() as step, engine.start_request("a") as request:
        step.output(request)
        if finisher == "handler":
            request.finish()
        if finisher == "step":
            step.finish(request)
    _, step, *rest = sent()
    assert step["requests"][0]["new"] == 1
    assert types(rest) == {"handler": ["finish"], "step": [], "nobody": ["end"]}[finisher]
    assert all(line["t"] >= step["t_end"] for line in rest)


def test_a_steady_batch_is_one_number(engine, sent):
    batch = [engine.start_request() for _ in range(50)]
    for _ in range(2):
        with engine.start_step() as step:
            step.decode(batch)
    first, second = sent()[-2:]
    assert len(first["requests"]) == second["decoding"] == 50
    assert "requests" not in second


@pytest.mark.parametrize("seed", range(20))
def test_short_steps_and_restates_say_what_was_called(engine, sent, monkeypatch, seed):
    monkeypatch.setattr(_roster, "RESTATE_SECONDS", 7)
    dice, open_, ended, want = random.Random(seed), [], [], []
    start = otelllm._engine.monotonic() + 100

    def some(ids, share):
        return [id_ for id_ in ids if dice.random() < share]

    for i in range(100):
        open_ += [engine.start_request(f"{i}.{j}").id for j in range(dice.randrange(3))]
        step = engine.start_step(at=start + i)
        for id_ in some(open_, 0.05):
            step.preempt(id_)
        batch = some(open_, dice.choice([0, 0.5, 1, 1])) + some(ended[-2:], 0.3)
        step.decode(dict.fromkeys(batch))
        rows = {id_: {"id": id_, "scheduled": 1, "new": 1} for id_ in batch}
        for id_ in some(open_, 0.1):
            step.output(id_, new := dice.randrange(3))
            rows.setdefault(id_, {"id": id_})["new"] = new
        for id_ in some([id_ for id_ in batch if id_ in open_], 0.05):
            step.finish(id_)
            rows[id_]["finish"] = "stop"
            open_.remove(id_)
            ended.append(id_)
        step.end(at=start + i + 1)
        want.append(rows)
        for id_ in some(open_, 0.02):
            engine.request(id_).abort()
            open_.remove(id_)
            ended.append(id_)

    lines = full_rows(sent())
    steps = [line for line in lines if line["type"] == "step"]
    assert [{row["id"]: row for row in step["requests"]} for step in steps] == want
    assert "restate" in types(lines)
    generated = Counter()
    for line in lines:
        for entry in line.get("requests", ()):
            if line["type"] == "restate":
                assert entry["generated"] == generated[entry["id"]]
            generated[entry["id"]] += entry.get("new", 0)


class Scalar:
    """As an array of no dimensions is."""

    def __iter__(self):
        raise TypeError("iteration over a 0-d array")


def test_bad_values_do_not_raise_or_cost_other_requests(engine, sent):
    for bad in (None, "x", object(), [[]], -1, 1e400, b"\xff", {(1,): 2}.keys(), Scalar()):
        with engine.start_request(bad, prompt_tokens=bad, at=bad) as request:
            request.output(bad)
            with engine.start_step() as step:
                step.decode(bad)
                step.schedule(bad, bad)
                step.output(request, bad)
                step.lookups(bad, bad, bad)
                step.preempt(bad)
    engine.start_request('},{"type":\n\udc80').finish()
    assert [line["id"] for line in sent()[-2:]] == ['},{"type":\n\udc80'] * 2


def test_threads_and_tasks_lose_nothing(engine, sent):
    async def serve():
        with engine.start_request() as request:
            await asyncio.sleep(0)
            request.output()
            request.finish()

    async def many():
        await asyncio.gather(*(serve() for _ in range(200)))

    threads = [threading.Thread(target=lambda: asyncio.run(many())) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert Counter(types(sent())) == {"arrive": 800, "output": 800, "finish": 800}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_its_own_stream(engine, ingest, sent):
    parents = engine.start_request("parent's")

    def in_child():
        parents.abort()
        engine.start_request("child's").finish()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    parents.finish()
    assert [(line["type"], line["id"]) for line in sent()] == [
        ("arrive", "parent's"),
        ("finish", "parent's"),
    ]
    ingest.next_connection()
    first, restate, *rest = ingest.read()
    assert (first["model"], restate["requests"]) == ("m", [])
    assert [line["id"] for line in rest] == ["child's"] * 2


def test_after_a_fork_no_ending_waits_for_the_parents_steps(engine, ingest):
    engine.start_step().end()
    ingest.read(until="step")
    with engine._stream._pumping:
        engine._stream.link.close()
        engine._stream.reset()
    ingest.next_connection()
    engine.start_request("a").finish()
    assert types(ingest.read(until="finish"))[-2:] == ["arrive", "finish"]


def test_a_worker_says_only_its_part_of_a_step(ingest):
    with otelllm.Engine("m", group="g", role="worker", rank=2) as engine:
        step = engine.start_step(number=7)
        step.operator("mm", 0.5)
        step.end(at=9)
    first, work = ingest.read()
    assert (first["format"], first["group"], first["role"], first["rank"]) == (2, "g", "worker", 2)
    assert work == {
        "type": "work",
        "t": 9,
        "step": 7,
        "operators": [{"name": "mm", "seconds": 0.5}],
    }
