"""What the scheduler does comes out as the right lines."""

import random
import time
from types import SimpleNamespace as Bag

import fake_vllm
import pytest
from fake_vllm import Pause, Request, Status, complete, step
from fakes import full_rows

from otelllm import _fingerprint, _hooks
from otelllm._vllm.requests import fingerprint
from otelllm._vllm.scheduler import watch_scheduler


def start(config, **attributes):
    scheduler = fake_vllm.Scheduler(config)
    vars(scheduler).update(attributes)
    watch_scheduler(scheduler)
    return scheduler


@pytest.fixture
def scheduler(ingest):
    """A scheduler whose opening lines have been read."""
    config = fake_vllm.config()
    config.lora_config = Bag(max_loras=1)
    scheduler = start(config)
    ingest.read(until="restate")
    return scheduler


@pytest.fixture
def sent(scheduler, ingest):
    """Return a function that shuts the scheduler down and gives its lines of some types."""

    def sent(*types):
        scheduler.shutdown()
        return [line for line in full_rows(ingest.read()) if line["type"] in types]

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
def test_engine_line(ingest, monkeypatch, parallel, prefix, label):
    monkeypatch.setenv("OTELLLM_ENGINE_PREFIX", prefix)
    scheduler = start(fake_vllm.config(**parallel))
    (engine,) = ingest.read(until="engine")
    scheduler.shutdown()
    assert (engine["model"], engine["engine"], engine["num_blocks"]) == ("m", label, 8)
    assert engine["wall_origin"] + engine["t"] == pytest.approx(time.time(), abs=30)


def test_the_limits_are_those_that_the_scheduler_goes_by(ingest):
    config = fake_vllm.config(data_parallel_size=2, pipeline_parallel_size=3)
    config.cache_config.kv_cache_size_tokens = 50
    start(config, max_num_active_reqs=2, max_num_scheduled_tokens=30).shutdown()
    want = {"max_num_seqs": 2, "max_num_batched_tokens": 30, "kv_tokens": 50}
    assert ingest.read()[0].items() >= (want | {"lockstep": True, "pipeline_stages": 3}).items()


def test_older_vllm_shares_a_hybrid_models_blocks_among_its_groups(ingest):
    start(fake_vllm.config(), kv_cache_config=Bag(kv_cache_groups=["full", "window"])).shutdown()
    assert ingest.read()[0]["kv_tokens"] == 64


def test_a_request_has_its_session_and_a_fingerprint_of_what_the_cache_goes_by(ingest, monkeypatch):
    monkeypatch.setattr(_fingerprint, "ask", lambda *_: b"key")
    config = fake_vllm.config()
    config.cache_config.enable_prefix_caching = True
    scheduler = start(config)
    image = Bag(mm_position=Bag(offset=2, length=3), identifier="cat")
    scheduler.add_request(Request("plain", session_id="s"))
    scheduler.add_request(Request("salted", cache_salt="x"))
    scheduler.add_request(Request("image", mm_features=(image,)))
    scheduler.add_request(Request("scored", prompt_logprobs=0))
    scheduler.shutdown()
    *cached, scored = (line for line in ingest.read() if line["type"] == "arrive")
    assert [line["fingerprint"][0][1:] for line in cached] == [[10]] * 3
    assert (cached[0]["session"], scored.get("fingerprint")) == ("s", None)


@pytest.mark.parametrize("newer_vllm", [False, True])
def test_an_adapter_that_is_loaded_again_has_other_fingerprints(newer_vllm):
    def pieces(number, path, name="x"):
        request = Request("a", lora_request=Bag(lora_name=name, lora_int_id=number, lora_path=path))
        if newer_vllm:
            request.get_prefix_cache_hit_limit, request.prompt_embeds = lambda: None, None
        return list(fingerprint(request)._pieces(b"key"))

    assert (pieces(1, "/v1") == pieces(2, "/v1")) == newer_vllm
    assert pieces(1, "/v1") != pieces(2, "/v2")
    assert pieces(1, "/v1") != pieces(2, "/v1", name="y")


def test_a_prefix_lm_request_has_no_fingerprint_since_its_hits_end_with_its_prefix():
    assert fingerprint(Request("a", cache_salt="prefix-lm:0123")) is None


def test_a_step_says_what_stopped_its_admissions(scheduler, sent):
    scheduler.add_request(Request("a"))
    step(scheduler)
    scheduler.prefill_kv_stopped = True
    step(scheduler)
    # A slot is taken even by one that is not in the batch.
    scheduler.num_waiting_for_streaming_input = 3
    step(scheduler)
    assert [line.get("limit") for line in sent("step")] == [None, "kv", "slots"]


def test_the_encoder_has_the_time_for_which_its_step_had_the_device(scheduler, sent):
    scheduler.add_request(Request("text"))
    first = scheduler.schedule()
    scheduler.add_request(Request("image", has_encoder_inputs=True))
    second = scheduler.schedule()
    complete(scheduler, first)
    complete(scheduler, second)
    step(scheduler)
    before, evidence, encoding, _ = sent("step", "evidence")
    assert (evidence["reason"], evidence["id"]) == ("encoder", "image")
    assert (evidence["t_start"], evidence["t_end"]) == (before["t_end"], encoding["t_end"])


def test_a_grammars_mask_is_blamed_on_a_request_only_if_it_is_alone(scheduler, sent, monkeypatch):
    for id_, least in [("plain", 0), ("a", 0), ("b", 0), ("too brief", 60)]:
        monkeypatch.setattr(_hooks, "MIN_EVIDENCE_SECONDS", least)
        grammar = None if id_ == "plain" else Bag()
        scheduler.add_request(Request(id_, structured_output_request=grammar))
        scheduler.get_grammar_bitmask(scheduler.schedule())
    said = [(line["reason"], line.get("id")) for line in sent("evidence")]
    assert said == [("grammar", "a"), ("grammar", None)]


@pytest.mark.parametrize(
    ("fields", "connects", "want"),
    [
        ({}, True, ("error", "kv_load_failed")),
        ({"has_encoder_inputs": True}, False, ("error", "encoder_input_missing")),
        ({"has_encoder_inputs": True}, True, ("error", "input_load_failed")),
        (
            {"structured_output_request": Bag(grammar=ValueError())},
            True,
            ("reject", "invalid_grammar"),
        ),
    ],
)
def test_a_failure_has_a_type(scheduler, sent, fields, connects, want):
    scheduler.add_request(Request("a", **fields))
    scheduler.connector = scheduler.connector if connects else None
    scheduler.finish_requests({"a"}, Status.FINISHED_ERROR)
    assert [(line["type"], line["reason"]) for line in sent("error", "reject", "abort")] == [want]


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
    assert [(s["requests"], s.get("preempted")) for s in steps] == [
        ([{"id": "a", "scheduled": 6, "cached": 4, "new": 0}], None),
        ([{"id": "a", "scheduled": 1, "new": 1}], None),
        ([{"id": "a", "scheduled": 1, "new": 1}], None),
        ([], ["a"]),
        ([{"id": "a", "scheduled": 12, "cached": 0, "new": 1, "finish": "length"}], None),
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
        {"id": "a", "scheduled": 1, "new": 0},
    ]


@pytest.mark.parametrize("seed", range(10))
def test_short_steps_have_the_members_of_their_plans(scheduler, sent, seed):
    dice, plans, want = random.Random(seed), [], []

    def some(share):
        return [r.request_id for r in scheduler.running if dice.random() < share]

    for i in range(100):
        for j in range(dice.randrange(3)):
            scheduler.add_request(Request(f"{i}.{j}"))
        plans.append(scheduler.schedule(skip=some(0.05), preempt=some(0.03)))
        for id_ in some(0.03):
            scheduler.finish_requests(id_, Status.FINISHED_ABORTED)
        if len(plans) > seed % 2:  # with an odd seed, steps overlap
            plan = plans.pop(0)
            complete(scheduler, plan, finish=dict.fromkeys(some(0.05), "stop"))
            want.append(plan.num_scheduled_tokens)
    got = [{row["id"]: row["scheduled"] for row in s["requests"]} for s in sent("step")]
    assert list(filter(None, got)) == list(filter(None, want))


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
    ],
    ids=["one id", "an iterator", "all"],
)
def test_endings_outside_a_step(scheduler, sent, ids, status, want):
    scheduler.add_request(Request("a"))
    scheduler.add_request(Request("b"))
    ended = scheduler.finish_requests(ids, status)
    assert [r.request_id for r in ended] == [id_ for _, id_ in want]
    assert sorted((line["type"], line["id"]) for line in sent("abort", "error")) == want


@pytest.mark.parametrize(
    ("reason", "finish", "own_lines"),
    [("stop", "stop", []), ("repetition", "stop", []), ("error", None, ["grammar_rejected_token"])],
)
def test_finish_reasons(scheduler, sent, reason, finish, own_lines):
    scheduler.add_request(Request("a"))
    step(scheduler, finish={"a": reason})
    first, *rest = sent("step", "error", "abort")
    assert first["requests"][0].get("finish") == finish
    assert first["requests"][0].get("finish_reason") == (reason if reason == "repetition" else None)
    assert [line["reason"] for line in rest] == own_lines


@pytest.mark.parametrize(
    ("request_", "want"),
    [
        (Request("chatcmpl-1_2"), {"parent": None, "n": None}),
        (Request("0_cmpl-x"), {"parent": "cmpl-x", "n": 2}),
        (Request("11_cmpl-x"), {"parent": "cmpl-x", "n": 12, "index": 11}),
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


def test_an_empty_step_gives_only_a_change_in_kv_usage(scheduler, sent):
    for usage in (0.5, 0.5, 0.5, 0.0):
        scheduler.kv_cache_manager.usage = usage
        step(scheduler)
    lines = sent("step", "status")
    assert [(line["type"], line["kv_usage"]) for line in lines] == [("status", 0.5), ("status", 0)]


def test_placeholders_for_a_draft_are_not_counted_as_proposed(scheduler, sent):
    scheduler.add_request(Request("a"))
    step(scheduler)
    plan = scheduler.schedule(drafts={"a": [-1] * 4})
    complete(scheduler, plan, tokens={"a": 2}, num_drafted_tokens_per_req=[2])
    (row,) = sent("step")[1]["requests"]
    assert (row["draft"], row["accepted"], row["new"]) == (2, 1, 2)


def test_a_chunk_beside_decoding_keeps_its_size(scheduler, sent):
    scheduler.add_request(Request("a"))
    scheduler.add_request(long := Request("b"))
    step(scheduler, tokens={"b": 0})
    long.num_computed_tokens = 3
    step(scheduler)
    rows = sent("step")[1]["requests"]
    assert {row["id"]: row["scheduled"] for row in rows} == {"a": 1, "b": 7}


def waits(lines):
    return [(line["id"], line.get("cause")) for line in lines]


def test_remote_kv_is_a_wait_and_no_local_hit(scheduler, sent):
    scheduler.add_request(request := Request("a"))
    scheduler.connector.update_state_after_alloc(request, None, 6)
    request.status, request.num_computed_tokens = Status.WAITING_FOR_REMOTE_KVS, 8
    for _ in range(3):
        complete(scheduler, scheduler.schedule(skip=["a"]))
    request.status = Status.WAITING
    scheduler.connector.update_state_after_alloc(request, None, 0)
    step(scheduler)
    wait, admission = sent("waiting", "step")
    (row,) = admission["requests"]
    assert (wait["cause"], row["cached"], row["transferred"]) == ("remote_kv", 2, 6)


def test_a_wait_for_a_grammar_ends_when_that_is_ready(scheduler, sent):
    scheduler.add_request(
        request := Request("a", status=Status.WAITING_FOR_FSM, structured_output_request=Bag())
    )
    scheduler.schedule(skip=["a"])
    request.status = Status.WAITING
    scheduler.schedule(skip=["a"])
    assert waits(sent("waiting")) == [("a", "grammar"), ("a", None)]


def test_only_another_adapter_waits_for_an_adapter_slot(scheduler, sent):
    for id_, adapter in [("runs", 1), ("same", 1), ("other", 2)]:
        scheduler.add_request(Request(id_, lora_request=Bag(lora_name="x", lora_int_id=adapter)))
    scheduler.add_request(Request("none"))
    scheduler.schedule(skip=["same", "other", "none"])
    assert waits(sent("waiting")) == [("other", "adapter")]


@pytest.mark.parametrize(
    ("pause", "paused"), [(Pause.PAUSED_NEW, ["late"]), (Pause.PAUSED_ALL, ["runs", "late"])]
)
def test_a_pause_holds_until_it_is_lifted(scheduler, sent, pause, paused):
    scheduler.add_request(Request("runs"))
    plan = scheduler.schedule()
    scheduler.set_pause_state(pause)
    complete(scheduler, plan)
    scheduler.add_request(Request("late"))
    scheduler.set_pause_state(Pause.UNPAUSED)
    lines = sent("waiting", "step")
    after_step = lines[[line["type"] for line in lines].index("step") + 1 :]
    assert waits(after_step) == [(id_, cause) for cause in ("paused", None) for id_ in paused]


def test_steps_that_overlap_a_profiled_one_are_marked(ingest, monkeypatch):
    monkeypatch.setenv("OTELLLM_PROFILE_EVERY", "4")
    scheduler = start(fake_vllm.config())
    scheduler.add_request(Request("a"))
    plan = scheduler.schedule()
    for _ in range(6):
        plan, earlier = scheduler.schedule(), plan
        complete(scheduler, earlier)
    scheduler.shutdown()
    assert plan.otelllm_step == 7
    assert [line["number"] for line in ingest.read() if line.get("profiled")] == [3, 4, 5]


def test_arguments_may_come_by_keyword(scheduler, sent):
    scheduler.add_request(request=Request("a"))
    result = Bag(req_ids=["a"], sampled_token_ids=[[7]], finish={"a": "stop"})
    plan = scheduler.schedule(skip=())
    scheduler.update_from_output(model_runner_output=result, scheduler_output=plan)
    (line,) = sent("step")
    assert [(row["id"], row["finish"]) for row in line["requests"]] == [("a", "stop")]


@pytest.mark.parametrize("unseen", ["arrival", "admission"])
def test_a_member_that_was_not_seen_to_start_costs_the_others_no_token(scheduler, ingest, unseen):
    scheduler.add_request(Request("a"))
    step(scheduler)
    if unseen == "arrival":  # a subclass has held it back, and now calls super()
        fake_vllm.Scheduler.add_request(scheduler, Request("b"))
        step(scheduler)
    else:  # the step's result never comes
        scheduler.add_request(Request("b"))
        scheduler.schedule()
    step(scheduler)
    scheduler.shutdown()
    last = ingest.read()[-1]
    assert (last["decoding"], last["requests"]) == (1, [{"id": "b", "scheduled": 1, "new": 1}])
