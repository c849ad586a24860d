"""What the frontend, its HTTP server and a worker do comes out as the right lines."""

import asyncio
import gc
import hashlib
import sys
import threading
import time
import weakref
from types import SimpleNamespace as Bag

import fake_vllm
import pytest
from fakes import warnings

from otelllm import _hooks, _writer
from otelllm._vllm.frontend import watch_frontend
from otelllm._vllm.worker import watch_worker

TRACEPARENT = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"


class OutputProcessor:
    def __init__(self):
        self.request_states = {}

    def add_request(self, request, prompt=None, parent_req=None):
        self.request_states[request.request_id] = Bag(
            request_id=request.request_id,
            external_req_id=parent_req and parent_req.request_id.rpartition("-")[0],
            parent_req=parent_req,
            prompt_len=10,
            is_prefilling=True,
            stats=None,
            queue=Bag(),
            detokenizer=Bag(output_token_ids=[]),
        )

    def process_outputs(self, engine_core_outputs):
        for output in engine_core_outputs:
            state = self.request_states[output.request_id]
            state.is_prefilling = False
            state.detokenizer.output_token_ids += output.new_token_ids
            if output.finish or output.error:
                del self.request_states[output.request_id]
            if output.finish:
                self._update_stats_from_finished(state, output.finish, None)

    def abort_requests(self, request_ids):
        return [id_ for id_ in request_ids if self.request_states.pop(id_, None)]

    def _update_stats_from_finished(self, req_state, finish_reason, iteration_stats):
        pass

    def propagate_error(self, e):
        pass


def output(id_, finish=None, error=None, tokens=1, **more):
    return Bag(request_id=id_, finish=finish, error=error, new_token_ids=[7] * tokens, **more)


@pytest.fixture
def server(ingest, monkeypatch):
    class FastAPI:
        async def __call__(self, scope, receive, send):
            await self.handler(scope, send)

    def server(handler=None, path="/v1/chat/completions", headers=()):
        """Start a frontend, have the handler serve one request, and return the processor."""
        processor, app = OutputProcessor(), FastAPI()
        frontend = Bag(output_processor=processor, vllm_config=fake_vllm.config())
        watch_frontend(frontend, http=True)
        if handler:
            app.handler = lambda scope, send: handler(processor, scope, send)
            scope = {"method": "POST", "path": path, "headers": headers}
            asyncio.run(app(scope, None, lambda message: asyncio.sleep(0)))
        return processor

    monkeypatch.setitem(sys.modules, "fastapi", Bag(FastAPI=FastAPI))
    return server


def sent(ingest):
    _writer.close_all()
    return [line for line in ingest.read() if line["type"] not in ("engine", "restate")]


async def accept(processor, scope, send):
    scope["state"]["request_metadata"] = Bag(request_id="chatcmpl-x")
    request = fake_vllm.Request("1_chatcmpl-x_0-ab")
    processor.add_request(request, None, Bag(request_id="chatcmpl-x_0-ab", n=3))
    await send({"status": 400})


def test_an_arrival_has_what_the_http_request_said(server, ingest, monkeypatch):
    monkeypatch.setenv("OTELLLM_TENANT_HEADER", "X-Team")
    server(accept, headers=[(b"x-team", "é".encode()), (b"traceparent", TRACEPARENT.encode())])
    (arrive,) = sent(ingest)
    assert arrive["aliases"] == ["chatcmpl-x", "chatcmpl-x_0"]
    assert arrive["response_id"] == "chatcmpl-x"
    assert (arrive["parent"], arrive["n"], arrive["operation"]) == ("chatcmpl-x_0-ab", 3, "chat")
    assert (arrive["tenant"], arrive["traceparent"]) == ("é", TRACEPARENT)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("Authorization", b"hush"),
        ("x-api-key", b"hush"),
        ("X-Team", b"Bearer hush"),
        ("X-Team", b"\x1b[2J"),
        ("X-Team", b"\xff"),
        ("X-Team", b"x" * 129),
    ],
)
def test_a_tenant_that_is_no_name_is_given_by_its_digest(server, ingest, monkeypatch, name, value):
    monkeypatch.setenv("OTELLLM_TENANT_HEADER", name)
    server(accept, headers=[(name.lower().encode(), value)])
    assert sent(ingest)[0]["tenant"] == "sha256:" + hashlib.sha256(value).hexdigest()[:12]


@pytest.mark.parametrize(
    ("path", "status", "body", "want"),
    [
        ("/v1/completions", 400, b"{}", [("reject", "400")]),
        ("/prefix/v1/embeddings/", 503, b"{}", [("reject", "503")]),
        ("/v1/completions", 500, b"{}", [("error", "500")]),
        ("/v1/completions", 200, b'data: {"error": {}}', [("reject", "error_in_reply")]),
        ("/v1/responses", 200, b'{"status": "queued"}', []),
        ("/tokenize", 400, b"{}", []),
    ],
)
def test_refusals(server, ingest, path, status, body, want):
    async def refuse(processor, scope, send):
        await send({"status": status})
        await send({"body": body})

    server(refuse, path)
    assert [(line["type"], line["reason"]) for line in sent(ingest)[1:]] == want


@pytest.mark.parametrize("others", [0, 3])
@pytest.mark.parametrize(
    ("end", "want"),
    [
        (lambda p: p.process_outputs([output("a", "stop")]), ("finish", "stop", 3)),
        (lambda p: p.process_outputs([output("a", "repetition")]), ("finish", "repetition", 3)),
        (lambda p: p.process_outputs([output("a", error=Bag(code="x"))]), ("reject", "x", None)),
        (lambda p: p.process_outputs([output("a", "error")]), ("error", "engine_error", None)),
        (lambda p: p.abort_requests(["a"]), ("abort", None, 2)),
        (lambda p: p.propagate_error(KeyError("a prompt")), ("error", "KeyError", None)),
    ],
)
def test_only_the_first_output_and_the_ending_are_told(server, ingest, end, want, others):
    processor = server()
    for id_ in ["a", "kept", *map(str, range(others))]:
        processor.add_request(fake_vllm.Request(id_))
    for _ in range(2):
        processor.process_outputs([output("a"), output("kept")])
    end(processor)
    arrive, first, ending = (line for line in sent(ingest) if line["id"] == "a")
    assert (arrive["n"], first["type"], first["new"]) == (1, "output", 1)
    word = ending.get("finish_reason") or ending.get("finish") or ending.get("reason")
    assert (ending["type"], word, ending.get("output_tokens")) == want


def test_all_the_requests_of_an_engine_that_dies_end_at_once(server, ingest):
    processor = server()
    (stream,) = _writer.streams
    for id_ in range(20):
        processor.add_request(fake_vllm.Request(str(id_)))
        ingest.read(until="arrive")
    with stream._pumping:
        processor.propagate_error(RuntimeError())
    assert [line["type"] for line in sent(ingest)] == ["error"] * 20


def test_a_failure_before_any_token_is_no_first_token(server, ingest):
    processor = server()
    processor.add_request(fake_vllm.Request("a"))
    processor.process_outputs([output("a", "error", tokens=0, mm_cache_miss_hashes=["x"])])
    _, failure = sent(ingest)
    assert (failure["type"], failure["reason"]) == ("error", "multimodal_cache_miss")


def test_offline_an_error_with_a_code_is_a_failure_as_vllm_counts_it(server, ingest):
    processor = server()
    processor.add_request(fake_vllm.Request("a"))
    processor.request_states["a"].queue = None
    processor.process_outputs([output("a", "error", error=Bag(code="x"), tokens=0)])
    _, failure = sent(ingest)
    assert (failure["type"], failure["reason"]) == ("error", "x")


def test_requests_that_end_with_their_first_tokens_have_those_at_one_time(server, ingest):
    processor = server()
    for ids in ("ab", "c"):
        for id_ in ids:
            processor.add_request(fake_vllm.Request(id_))
        processor.process_outputs([output(id_, "length") for id_ in ids])
    lines = [line for line in sent(ingest) if line["type"] != "arrive"]
    assert [line["type"] for line in lines] == ["output", "finish"] * 3
    assert lines[0]["t"] == lines[3]["t"] < lines[4]["t"]


def test_a_worker_tells_of_adapter_loads_and_compiles(ingest, monkeypatch, monitor):
    monkeypatch.setattr(_hooks, "MIN_EVIDENCE_SECONDS", 0)

    class Worker:
        def load_model(self):
            self.model_runner = Bag(lora_manager=Bag(add_adapter=lambda lora_request: True))

        def execute_model(self, plan):
            self.model_runner.lora_manager.add_adapter("new")
            monitor._handle_jit_event(backend="TileLang", event="compile", fn_name="gemm")
            monitor._handle_jit_event(backend="Triton", event="compile", fn_name="timed already")

    worker, config = Worker(), fake_vllm.config()
    config.lora_config = Bag()
    watch_worker(Bag(worker=worker, rpc_rank=0, vllm_config=config))
    worker.load_model()
    admitted = [Bag(req_id="plain", lora_request=None), Bag(req_id="a", lora_request="new")]
    worker.execute_model(Bag(otelllm_step=1, scheduled_new_reqs=admitted))
    worker.model_runner.lora_manager.add_adapter("new")  # as /v1/load_lora_adapter does
    evidence = [line for line in sent(ingest) if line["type"] == "evidence"]
    assert [(e["reason"], e.get("id"), e.get("where")) for e in evidence] == [
        ("adapter_load", "a", None),
        ("compile", None, "gemm (TileLang)"),
        ("adapter_load", None, None),
    ]


def test_a_worker_of_the_v0_engine_says_that_it_is_not_watched(caplog):
    worker = type("Worker", (), {"__module__": "vllm.worker.worker"})()
    watch_worker(Bag(worker=worker, rpc_rank=0))
    (warning,) = warnings(caplog)
    assert "V0 engine" in warning


def test_a_worker_reports_its_phases_and_a_profilers_fault_costs_none(ingest, monkeypatch, caplog):
    monkeypatch.setenv("OTELLLM_PROFILE_EVERY", "1")
    monkeypatch.setitem(sys.modules, "torch", Bag())

    class Pending:
        def get_output(self):
            return "tokens"

    class Worker:
        def execute_model(self, plan):
            return None

        def sample_tokens(self, grammar):
            return Pending()

    worker = Worker()
    watch_worker(Bag(worker=worker, rpc_rank=0, vllm_config=fake_vllm.config()))
    start = time.monotonic()
    for plan in (Bag(otelllm_step=1), Bag(), Bag(otelllm_step=2)):
        plan.scheduled_new_reqs = []
        worker.execute_model(plan)
        assert worker.sample_tokens(None).get_output() == "tokens"
    phases = [(line["step"], phase) for line in sent(ingest) for phase in line.get("phases", ())]
    assert [(step, phase["name"]) for step, phase in phases] == [
        (step, name) for step in (1, 2) for name in ("forward", "sample", "device_wait")
    ]
    times = [phase[edge] for _, phase in phases for edge in ("t_start", "t_end")]
    assert [start, *times] == sorted([start, *times])
    (warning,) = warnings(caplog)
    assert "profiling is off" in warning


def test_arguments_may_come_by_keyword(server, ingest):
    processor = server()
    processor.add_request(prompt="x", request=fake_vllm.Request("a"))
    processor.process_outputs(engine_core_outputs=[output("a")])
    state = processor.request_states["a"]
    processor._update_stats_from_finished(state, iteration_stats=None, finish_reason="stop")
    assert [line["type"] for line in sent(ingest)] == ["arrive", "output", "finish"]


@pytest.fixture
def monitor(monkeypatch):
    monitor = Bag(_handle_jit_event=lambda **_: None)
    monkeypatch.setitem(sys.modules, "vllm.utils.jit_monitor", monitor)
    return monitor


def watched_worker(execute_model):
    worker = type("Worker", (), {"execute_model": staticmethod(execute_model)})()
    watch_worker(Bag(worker=worker, rpc_rank=0, vllm_config=fake_vllm.config()))
    return worker


def test_no_hook_keeps_a_deleted_workers_model_in_memory(ingest, monitor):
    pending = type("Pending", (), {"get_output": lambda _: None})
    worker = watched_worker(lambda scheduler_output: pending())
    worker.execute_model(scheduler_output=Bag(otelllm_step=1))
    alive = weakref.ref(worker)
    del worker
    gc.collect()
    assert not alive()
    assert [line["type"] for line in ingest.read()] == ["engine", "work"]


def test_the_wait_for_one_step_hides_no_compile_or_hang_in_the_next(ingest, monitor):
    pending, at_work = type("Pending", (), {"get_output": lambda _: None})(), []

    def execute_model(plan):
        if plan.otelllm_step == 2:
            waiter = threading.Thread(target=pending.get_output)
            waiter.start()
            waiter.join()
            at_work.extend(stream._thread_at_work() for stream in _writer.streams)
            monitor._handle_jit_event(backend="TileLang", fn_name="gemm")
        return pending

    worker = watched_worker(execute_model)
    monitor._handle_jit_event(backend="TileLang", fn_name="outside any step")
    for number in (1, 2):
        worker.execute_model(Bag(otelllm_step=number))
    assert [line["where"] for line in sent(ingest) if "where" in line] == ["gemm (TileLang)"]
    assert at_work == [threading.get_ident()]
