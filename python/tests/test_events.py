"""What the scheduler does comes out as the right lines."""

import time

import fakes
import pytest
from fakes import Request, Status, complete, step


@pytest.fixture
def sent(scheduler, ingest):
    """Return a function that shuts the scheduler down and gives its lines of some types."""

    def sent(*types):
        scheduler.shutdown()
        return [line for line in ingest.read() if line["type"] in types]

    return sent


@pytest.mark.parametrize(
    ("parallel", "prefix", "label"),
    [
        ({}, "", "0"),
        ({"data_parallel_rank": 3}, "", "3"),
        ({"data_parallel_rank": 0, "data_parallel_index": 2}, "", "2"),
        ({}, "left-", "left-0"),
    ],
)
def test_engine_line(ingest, start, monkeypatch, parallel, prefix, label):
    monkeypatch.setenv("OTELLLM_ENGINE_PREFIX", prefix)
    start(fakes.config(**parallel))
    (engine,) = ingest.read(until="engine")
    assert (engine["model"], engine["engine"], engine["num_blocks"]) == ("m", label, 8)
    assert engine["wall_origin"] + engine["t"] == pytest.approx(time.time(), abs=30)


@pytest.mark.parametrize("newer_vllm", [False, True])
def test_life_of_a_request(scheduler, sent, newer_vllm):
    scheduler.names_the_preempted = newer_vllm
    scheduler.add_request(Request("a", num_computed_tokens=4, max_tokens=3))
    step(scheduler, tokens={"a": 0})
    step(scheduler)
    step(scheduler)
    complete(scheduler, scheduler.schedule(preempt=["a"]))
    step(scheduler)
    arrive, queued, *steps = sent("arrive", "queued", "step")
    assert (arrive["id"], arrive["prompt_tokens"], arrive["max_tokens"]) == ("a", 10, 3)
    assert arrive["t"] <= queued["t"] <= steps[0]["t_start"] <= steps[0]["t_end"]
    assert [(s["requests"], s.get("preempted"), s["running"], s["waiting"]) for s in steps] == [
        ([{"id": "a", "scheduled": 6, "cached": 4}], None, 1, 0),
        ([{"id": "a", "scheduled": 1, "new": 1}], None, 1, 0),
        ([{"id": "a", "scheduled": 1, "new": 1}], None, 1, 0),
        ([], ["a"], 0, 1),
        ([{"id": "a", "scheduled": 12, "cached": 0, "new": 1, "finish": "length"}], None, 0, 0),
    ]


def test_steps_in_flight_keep_their_own_plans(scheduler, sent):
    scheduler.add_request(Request("a"))
    first = scheduler.schedule()
    scheduler.add_request(Request("b"))
    second = scheduler.schedule()
    complete(scheduler, first, finish={"a": "stop"})
    complete(scheduler, second)
    one, two = sent("step")
    assert one["t_start"] <= two["t_start"] <= one["t_end"] <= two["t_end"]
    assert one["requests"] == [
        {"id": "a", "scheduled": 10, "cached": 0, "new": 1, "finish": "stop"}
    ]
    assert two["requests"] == [
        {"id": "b", "scheduled": 10, "cached": 0, "new": 1},
        {"id": "a", "scheduled": 1},
    ]


def test_a_stop_does_not_cut_the_accepted_count(scheduler, sent):
    scheduler.add_request(Request("a", max_tokens=3))
    step(scheduler)
    complete(scheduler, scheduler.schedule(drafts={"a": [1, 2, 3, 4]}), tokens={"a": 4})
    (row,) = sent("step")[1]["requests"]
    assert (row["draft"], row["accepted"], row["new"]) == (4, 3, 2)


@pytest.mark.parametrize(
    ("ids", "status", "want"),
    [
        ("a", Status.FINISHED_ABORTED, [("abort", "a")]),
        (iter(["b", "unknown", "b"]), Status.FINISHED_ABORTED, [("abort", "b")]),
        (None, Status.FINISHED_ABORTED, [("abort", "a"), ("abort", "b")]),
        ({"a"}, Status.FINISHED_ERROR, [("error", "a")]),
    ],
    ids=["one id", "an iterator", "all", "an error"],
)
def test_endings_outside_a_step(scheduler, sent, ids, status, want):
    scheduler.add_request(Request("a"))
    scheduler.add_request(Request("b"))
    ended = scheduler.finish_requests(ids, status)
    assert [r.request_id for r in ended] == [id_ for _, id_ in want]
    assert [(line["type"], line["id"]) for line in sent("abort", "error")] == want


@pytest.mark.parametrize(
    ("reason", "finish", "own_lines"),
    [("stop", "stop", []), ("repetition", "stop", []), ("error", None, ["error"])],
)
def test_finish_reasons(scheduler, sent, reason, finish, own_lines):
    scheduler.add_request(Request("a"))
    step(scheduler, finish={"a": reason})
    first, *rest = sent("step", "error", "abort")
    assert first["requests"][0].get("finish") == finish
    assert [line["type"] for line in rest] == own_lines


@pytest.mark.parametrize(
    ("request_", "want"),
    [
        (Request("chatcmpl-1_2"), {"parent": None, "n": None}),
        (Request("0_cmpl-x"), {"parent": "cmpl-x", "n": 2}),
        (Request("11_cmpl-x"), {"parent": "cmpl-x", "n": 12}),
        (Request("a", trace_headers={"traceparent": "00-1"}), {"traceparent": "00-1"}),
        (Request("a", trace_headers={"tracestate": "x" * 513}), {"tracestate": None}),
        (Request('"\\\n\udc80é'), {"id": '"\\\n\udc80é'}),
    ],
    ids=["alone", "first sibling", "later sibling", "traceparent", "huge header", "odd id"],
)
def test_arrival(scheduler, sent, request_, want):
    scheduler.add_request(request_)
    step(scheduler)
    step(scheduler)
    arrive, *steps = sent("arrive", "step")
    assert {name: arrive.get(name) for name in want} == want
    assert [s["requests"][0]["id"] for s in steps] == [request_.request_id] * 2


def test_arrival_is_never_after_queueing_when_the_wall_clock_steps_back(scheduler, sent):
    scheduler.add_request(Request("a", arrival_time=time.time() + 30))
    arrive, queued = sent("arrive", "queued")
    assert 0 <= queued["t"] - arrive["t"] < 10


def test_more_input_for_an_open_id_is_no_arrival(scheduler, sent):
    scheduler.add_request(Request("a"))
    scheduler.add_request(Request("a"))
    assert len(sent("arrive")) == 1


def test_empty_steps_are_sent_only_when_they_have_news(scheduler, sent):
    for usage in (0.5, 0.5, 0.5, 0.0):
        scheduler.kv_cache_manager.usage = usage
        step(scheduler)
    assert [line["kv_usage"] for line in sent("step")] == [0.5, 0.0]
