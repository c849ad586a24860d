"""What SGLang's scheduler, ranks and tokenizer manager do comes out as the right lines."""

import asyncio
import random
from collections import Counter
from itertools import groupby
from types import SimpleNamespace as Bag

import fake_sglang
import pytest
from fake_sglang import Req, reason
from fakes import full_rows, warnings

from otelllm import _fingerprint, _hooks, _sglang, _writer
from otelllm._sglang import frontend

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
LOOPS = pytest.mark.parametrize(
    ("device", "overlap"), [("cuda", False), ("cuda", True), ("cpu", False), ("cpu", True)]
)


class Rig:
    def __init__(self, ingest, monkeypatch):
        self._ingest, self._monkeypatch = ingest, monkeypatch

    def load(self, **ranks):
        self.parts = fake_sglang.install(self._monkeypatch, **ranks)
        _sglang._hook_sglang.cache_clear()
        _sglang.register()
        return self.parts

    def scheduler(self, *args, **kwargs):
        scheduler = self.load().Scheduler(*args, **kwargs)
        scheduler.get_init_info()
        return scheduler

    def post(self, handler, path="/v1/chat/completions", reply=b""):
        async def send(message):
            pass

        headers = [(b"x-tenant", b"acme"), (b"traceparent", TRACEPARENT.encode())]
        scope = {"method": "POST", "path": path, "headers": headers, "handler": handler}
        asyncio.run(self.parts.FastAPI()(scope | {"reply": reply}, None, send))

    def streams(self):
        """End the streams, and return the lines of each by its role."""
        found, count = {}, len(_writer.streams)
        _writer.close_all()
        for _ in range(count):
            lines = self._ingest.read()
            self._ingest.next_connection()
            found[lines[0]["role"]] = [x for x in full_rows(lines) if x["type"] != "restate"]
        return found


@pytest.fixture
def rig(ingest, monkeypatch, caplog):
    monkeypatch.setenv("OTELLLM_TENANT_HEADER", "X-Tenant")
    yield Rig(ingest, monkeypatch)
    assert not [r.getMessage() for r in caplog.get_records("call") if r.levelname == "WARNING"]


def of_type(lines, *types):
    return [line for line in lines if line["type"] in types]


def rows(lines, id_, *fields):
    found = [row for step in of_type(lines, "step") for row in step["requests"] if row["id"] == id_]
    return [tuple(row.get(name) for name in fields) for row in found]


def causes(lines, id_):
    return [line.get("cause") for line in of_type(lines, "waiting") if line["id"] == id_]


def test_the_limits_are_in_the_terms_that_advise_spells_out(rig):
    rig.scheduler()
    want = {"provider": "sglang", "group": "sglang/m", "max_num_seqs": 4}
    want |= {"max_num_batched_tokens": 16, "num_blocks": 160, "block_size": 4}
    assert rig.streams()["scheduler"][0].items() >= want.items()


def test_a_request_has_its_session_and_a_fingerprint_of_what_the_cache_goes_by(rig, monkeypatch):
    monkeypatch.setattr(_fingerprint, "ask", lambda *_: b"key")
    scheduler = rig.load().Scheduler()
    scheduler.disable_radix_cache = False
    scheduler.get_init_info()
    plain, salted, keyed, scored, question = reqs = [Req(id_) for id_ in "abcde"]
    plain.session_id, salted.cache_salt, keyed.extra_key = "s", "x", "x"
    scored.return_logprob, scored.logprob_start_len = True, 0
    question.bidir_prefix_len = 4
    scheduler.submit(*reqs)
    *cached, one, other = of_type(rig.streams()["scheduler"], "arrive")
    assert [line["fingerprint"][0][1:] for line in cached] == [[10]] * 3
    assert (cached[0]["session"], one.get("fingerprint"), other.get("fingerprint")) == (
        "s",
        None,
        None,
    )


def test_a_chunked_prefill_after_a_cached_prefix(rig):
    scheduler = rig.scheduler()
    scheduler.submit(Req("a", prompt=30, cached=8, limit=2))
    scheduler.drain()
    assert rows(rig.streams()["scheduler"], "a", "cached", "scheduled", "new", "finish") == [
        (8, 16, None, None),
        (None, 6, 1, None),
        (None, 1, 1, "length"),
    ]


@pytest.mark.parametrize(
    ("device", "want"),
    [("cuda", [(10, 1), (1, 1), (1, 0)]), ("cpu", [(10, None), (0, 1), (1, 1)])],
)
def test_overlapping_steps_hold_what_takes_their_time(rig, device, want):
    scheduler = rig.scheduler(device, overlap=True)
    scheduler.submit(Req("a", stop_at=2))
    scheduler.drain()
    lines = rig.streams()["scheduler"]
    assert rows(lines, "a", "scheduled", "new") == want
    first, second, _ = of_type(lines, "step")
    assert (second["t_start"] < first["t_end"]) == (device == "cuda")


@LOOPS
@pytest.mark.parametrize("seed", range(4))
def test_tokens_endings_and_retractions_equal_the_schedulers(rig, device, overlap, seed):
    scheduler, rand, reqs = (
        rig.scheduler(device, overlap, speculates=seed == 0),
        random.Random(seed),
        [],
    )
    retracted, retract = [], scheduler.request_retirer.retract
    scheduler.request_retirer.retract = lambda r, **k: retracted.append(r.rid) or retract(r, **k)
    for i in range(300):
        if rand.random() < 0.2:
            stop_at = rand.choice([None, rand.randint(1, 9)])
            reqs.append(Req(f"r{i}", rand.randint(1, 40), rand.randint(9, 20), stop_at))
            scheduler.submit(reqs[-1])
        if reqs and rand.random() < 0.05:
            scheduler.abort(rand.choice(reqs[-5:]))
        scheduler.must_retract = rand.random() < 0.05
        scheduler.turn()
    scheduler.drain()

    lines = rig.streams()["scheduler"]
    aborted = [line["id"] for line in of_type(lines, "abort")]
    for req in reqs:
        said = rows(lines, req.rid, "new", "finish")
        assert sum(new or 0 for new, _ in said) == (req.finished_len or len(req.output_ids))
        endings = [end for _, end in said if end] + ["abort"] * aborted.count(req.rid)
        assert endings == [req.finished_reason.to_json()["type"]]
    preempted = [id_ for step in of_type(lines, "step") for id_ in step.get("preempted", ())]
    assert Counter(preempted) == Counter(retracted) != Counter()


def test_a_draft_is_cut_at_a_stop(rig):
    scheduler = rig.scheduler(speculates=True)
    scheduler.submit(Req("a", limit=99, stop_at=5))
    scheduler.drain()
    said = rows(rig.streams()["scheduler"], "a", "scheduled", "draft", "accepted", "new")
    assert said == [(10, None, None, 1), (4, 3, 2, 3), (4, 3, 2, 1)]


def test_a_step_says_whether_the_cache_or_the_slots_keep_the_queue_out(rig):
    scheduler = rig.scheduler(slots=3)
    scheduler.submit(Req("brief", limit=6), Req("long", limit=99))
    for _ in range(2):
        scheduler.turn()
    scheduler.kv_is_full = True
    scheduler.submit(*(Req(id_, limit=99) for id_ in ("a", "b", "c")))
    for _ in range(3):
        scheduler.turn()
    scheduler.kv_is_full = False
    for _ in range(10):
        scheduler.turn()
    assert [req.rid for req in scheduler.waiting_queue] == ["c"]
    limits = [step.get("limit") for step in of_type(rig.streams()["scheduler"], "step")]
    assert [limit for limit, _ in groupby(limits)] == [None, "kv", None, "slots"]


def test_the_stub_of_a_request_whose_grammar_is_bad_computes_and_puts_out_nothing(rig):
    scheduler, req = rig.scheduler(), Req("a")
    req.needs_grammar = True
    scheduler.submit(req)
    req.to_finish = reason("abort", 400)
    scheduler._add_request_to_queue(req)
    scheduler.drain()
    lines = rig.streams()["scheduler"]
    assert (rows(lines, "a"), causes(lines, "a")) == ([], ["grammar", None])
    assert (lines[-1]["type"], lines[-1]["reason"]) == ("reject", "400")


def test_a_rank_tells_of_masks_the_encoder_and_adapters(rig, monkeypatch):
    monkeypatch.setattr(_hooks, "MIN_EVIDENCE_SECONDS", 0)
    parts, req = rig.load(), Req("a", limit=1)
    scheduler, pool = parts.Scheduler(), Bag(load_lora_weight_to_buffer=lambda uid, slot: None)
    adapters = Bag(load_lora_adapter=lambda ref: None, memory_pool=pool)
    scheduler.enable_lora, scheduler.tp_worker = True, Bag(model_runner=Bag(lora_manager=adapters))
    scheduler.get_init_info()
    req.grammar, req.multimodal_inputs, req.lora_id = "json", "image", "x"
    scheduler.submit(req)

    def forward():
        pool.load_lora_weight_to_buffer("x", 0)
        parts.embed_mm_inputs()
        parts.build_grammar_mask([None])
        parts.build_grammar_mask([req.grammar])

    adapters.load_lora_adapter("x")
    scheduler.forward = forward
    scheduler.turn()
    evidence = of_type(rig.streams()["worker"], "evidence")
    assert [(line["reason"], line.get("id")) for line in evidence] == [
        ("adapter_load", None),
        ("adapter_load", "a"),
        ("encoder", "a"),
        ("grammar", "a"),
    ]


def test_waits_for_a_grammar_and_for_a_pause(rig):
    scheduler, running, compiling = rig.scheduler(overlap=True), Req("a", limit=5), Req("b")
    compiling.needs_grammar = True
    scheduler.submit(running, compiling)
    for _ in range(2):
        scheduler.turn()
    scheduler.pause_state.start_window()
    scheduler.submit(Req("c"))
    scheduler.pause_state.resume()
    scheduler._add_request_to_queue(compiling)
    scheduler.drain()
    lines = rig.streams()["scheduler"]
    assert causes(lines, "a") == causes(lines, "c") == ["paused", None]
    assert causes(lines, "b") == ["grammar", "paused", "grammar", None]
    assert sum(new or 0 for (new,) in rows(lines, "a", "new")) == 5
    # A step that was left open would end after the pause, and seem to have taken that long.
    before = lines[: lines.index(of_type(lines, "waiting")[1])]
    assert len(of_type(before, "step")) == 2


def test_health_checks_and_the_stubs_of_refusals_are_no_requests(rig):
    scheduler, refused = rig.scheduler(), Req("a", prompt=1)
    refused.to_finish = reason("abort", 400)
    scheduler.submit(Req("HEALTH_CHECK_1", limit=1), refused)
    turn = Req("refused by its session")
    turn.finished_reason = reason("abort", 400)
    scheduler.submit(turn)
    scheduler.waiting_queue.remove(turn)
    scheduler.drain()
    _, *lines = rig.streams()["scheduler"]
    assert [(line["type"], line["requests"]) for line in lines] == [("step", [])] * 2


@pytest.mark.parametrize(("rank", "roles"), [(0, {"scheduler", "worker"}), (1, {"worker"})])
def test_one_rank_reports_steps_and_each_its_forward_phase(rig, rank, roles):
    scheduler = rig.load(tp_rank=rank).Scheduler()
    scheduler.get_init_info()
    scheduler.submit(Req("a", limit=2))
    scheduler.drain()
    streams = rig.streams()
    assert streams.keys() == roles
    header, *work = streams["worker"]
    assert header["rank"] == rank
    assert [(w["step"], w["phases"][0]["name"]) for w in work] == [(1, "forward"), (2, "forward")]


def test_a_call_with_its_caller_first_token_and_ending(rig):
    manager = rig.load().TokenizerManager()
    manager.accept("a")
    rig.post(lambda: manager.send("a", stream=True))
    manager.receive("a", 1)
    manager.receive("a", 2)
    manager.receive("a", 3, "stop")
    _, arrive, stage, output, finish = rig.streams()["frontend"]
    want = {"id": "a", "tenant": "acme", "traceparent": TRACEPARENT, "operation": "chat"}
    assert arrive.items() >= want.items()
    assert (stage["name"], output["type"]) == ("tokenize", "output")
    assert (finish["finish"], finish["output_tokens"]) == ("stop", 3)


@pytest.mark.parametrize(
    ("status", "tokens", "want"),
    [
        (None, 2, "abort"),
        (400, 1, "reject"),
        (503, 0, "reject"),
        (503, 2, "error"),
        (500, 0, "error"),
    ],
)
def test_sglang_calls_every_failure_an_abort(rig, status, tokens, want):
    manager = rig.load().TokenizerManager()
    manager.accept("a")
    manager.send("a")
    manager.receive("a", tokens, "abort", status)
    assert rig.streams()["frontend"][-1]["type"] == want


def test_a_client_that_leaves_while_its_grammar_compiles_is_not_refused(rig):
    manager = rig.load().TokenizerManager()
    manager.accept("a")["a"].abort_sent = True
    manager.send("a", stream=True)
    manager.receive("a", 1, "abort", 400)
    ending = rig.streams()["frontend"][-1]
    assert (ending["type"], ending.get("output_tokens")) == ("abort", None)


@pytest.mark.parametrize(
    ("reply", "want"),
    [
        (b'{"id":"msg_1","content":[]}', [["msg_1"]]),
        (b'event: message_start\ndata: {"message": {"id": "msg_1"}}', [["msg_1"]]),
        (b'{"id":"a"}', []),
        (b'{"error":"no id"}', []),
    ],
)
def test_a_reply_with_an_id_of_its_own_finds_its_request(rig, reply, want):
    manager = rig.load().TokenizerManager()
    manager.accept("a")
    rig.post(lambda: manager.send("a") or manager.receive("a", 3, "stop"), "/v1/messages", reply)
    finish, *updates = of_type(rig.streams()["frontend"], "update", "finish")
    assert (
        [[update["response_id"]] for update in updates] == [u["aliases"] for u in updates] == want
    )
    assert finish["output_tokens"] == 3


def test_requests_that_never_run(rig):
    manager = rig.load().TokenizerManager()
    rig.post(lambda: 400)
    manager.accept("full")
    manager.send("full")
    manager._handle_abort_req(Bag(rid="full", finished_reason=reason("abort", 503).to_json()))
    states = manager.accept("left")
    manager.send("left")
    manager._release_req_states_on_failure(states)
    endings = of_type(rig.streams()["frontend"], "reject", "abort")
    said = [(line["type"], line.get("reason")) for line in endings]
    assert said == [("reject", "400"), ("reject", "503"), ("abort", None)]


def test_the_first_samples_id_finds_all_of_them(rig):
    manager = rig.load().TokenizerManager()

    def handle():
        states = manager.accept("p", "unused")
        call = Bag(rid=list(states), parallel_sample_num=2, batch_size=1, received_time=1.0)
        manager._handle_batch_request(call, None, states)
        for id_ in ("prefill", "s0", "s1"):
            states |= manager.accept(id_)
            manager.send(id_)

    rig.post(handle)
    arrivals = of_type(rig.streams()["frontend"], "arrive")
    assert [(a["id"], a.get("parent"), a.get("n"), a.get("aliases")) for a in arrivals] == [
        ("prefill", None, None, None),
        ("s0", "p", 2, None),
        ("s1", "p", 2, ["s0"]),
    ]
    assert [a.get("response_id") for a in arrivals] == [None, "s0", "s0"]


def test_an_empty_list_of_prompts_leaves_the_hooks_on(rig):
    manager = rig.load().TokenizerManager()
    call = Bag(rid=[], parallel_sample_num=1, batch_size=0, received_time=None)
    rig.post(lambda: manager._handle_batch_request(call, None, {}), "/generate")
    manager.accept("a")
    manager.send("a")
    assert [line["id"] for line in of_type(rig.streams()["frontend"], "arrive")] == ["a"]


def test_a_request_that_a_pause_holds_in_the_frontend(rig, monkeypatch):
    clock = Bag(monotonic=lambda: now, perf_counter=lambda: now + 100)
    monkeypatch.setattr(frontend, "time", clock)
    monkeypatch.setattr(fake_sglang, "time", clock)
    manager, now = rig.load().TokenizerManager(), 1.0
    manager._set_engine_state_field("_is_pause", True)
    now = 2.0
    manager.accept("held")
    now = 3.0
    manager._set_engine_state_field("_is_pause", False)
    now = 4.0
    manager.accept("later")
    manager.send("held")
    manager.send("later")
    waits = of_type(rig.streams()["frontend"], "waiting")
    said = [(line["id"], line["t"], line.get("cause")) for line in waits]
    assert said == [("held", 2.0, "paused"), ("held", 3.0, None)]


def test_the_plugin_does_nothing_without_a_socket(rig, monkeypatch):
    monkeypatch.delenv("OTELLLM_SOCKET")
    rig.scheduler()
    rig.parts.TokenizerManager()
    assert not _writer.streams
    assert "get_init_info" not in vars(rig.parts.Scheduler)


@pytest.mark.parametrize("missing", ["request_retirer.abort_retracted", "pool_stats_observer"])
def test_own_fault_warns_once_and_serving_goes_on(ingest, monkeypatch, caplog, missing):
    scheduler, req = Rig(ingest, monkeypatch).load().Scheduler(), Req("a")
    owner, _, name = missing.rpartition(".")
    delattr(getattr(scheduler, owner, scheduler), name)
    scheduler.get_init_info()
    scheduler.submit(req)
    scheduler.drain()
    assert len(req.output_ids) == 3
    (warning,) = warnings(caplog)
    assert "telemetry is off, and serving goes on: AttributeError" in warning


def test_a_loop_of_another_kind_is_left_alone(ingest, monkeypatch, caplog):
    scheduler = Rig(ingest, monkeypatch).load().Scheduler()
    scheduler.disaggregation_mode = Bag(name="PREFILL")
    scheduler.get_init_info()
    (warning,) = warnings(caplog)
    assert "with disaggregated prefill, requests are reported, and steps are not" in warning
    assert not _writer.streams
