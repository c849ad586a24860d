"""Stand-ins for the parts of SGLang 1.0.1 that the plugin hooks, with its order of calls."""

import sys
import time
from collections import deque
from types import SimpleNamespace as Bag


def install(monkeypatch, tp_rank=0):
    """Put new classes where SGLang has its own, and return them."""
    parts = Bag(
        Scheduler=type("Scheduler", (Scheduler,), {}),
        TokenizerManager=type("TokenizerManager", (TokenizerManager,), {}),
        FastAPI=type("FastAPI", (App,), {}),
        build_grammar_mask=lambda grammars: "a mask" if any(grammars) else None,
        build_verify_grammar_mask=_nothing,
        embed_mm_inputs=_nothing,
    )
    settings = Bag(
        is_scheduler_io_rank=lambda: tp_rank == 0,
        get_parallel=lambda: Bag(
            dp_rank=None, attn_dp_size=1, pp_rank=0, pp_size=1, tp_rank=tp_rank, tp_size=2
        ),
        get_lora=lambda: Bag(max_loras_per_batch=1),
        get_serving=lambda: Bag(served_model_name="m"),
        get_spec=lambda: Bag(speculative_num_draft_tokens=4),
    )
    monkeypatch.setitem(sys.modules, "sglang.srt.runtime_context", settings)
    for module in (
        *("managers.scheduler", "managers.tokenizer_manager", "managers.mm_utils"),
        *("sampling.grammar_mask", "sampling.sampling_pipeline"),
    ):
        monkeypatch.setitem(sys.modules, f"sglang.srt.{module}", parts)
    monkeypatch.setitem(sys.modules, "fastapi", parts)
    return parts


def reason(kind, status=None):
    return Bag(to_json=lambda: {"type": kind, "status_code": status})


class Req:
    def __init__(self, rid, prompt=10, limit=3, stop_at=None, cached=0):
        self.rid, self.origin_input_ids, self.output_ids = rid, [1] * prompt, []
        self.sampling_params, self.stop_at = Bag(max_new_tokens=limit), stop_at
        self.to_finish = self.finished_reason = self.finished_len = None
        self.computed, self.needs_grammar = cached, False
        self.grammar = self.multimodal_inputs = self.lora_id = None
        self.session = self.session_id = self.cache_salt = self.extra_key = None
        self.return_logprob, self.bidir_prefix_len = False, -1
        self.input_embeds = self.positional_embed_overrides = None

    def put_out(self, tokens):
        self.output_ids += [7] * tokens
        limit = self.sampling_params.max_new_tokens
        if self.to_finish:
            self.finished_reason = self.to_finish
        elif self.stop_at and len(self.output_ids) >= self.stop_at:
            self.finished_reason, self.finished_len = reason("stop"), self.stop_at
        elif len(self.output_ids) >= limit:
            self.finished_reason, self.finished_len = reason("length"), limit


def _batch(reqs, decodes, **fields):
    mode = Bag(is_decode=lambda: decodes)
    return Bag(reqs=reqs, forward_mode=mode, decoding_reqs=None, batch_is_full=False, **fields)


def _nothing(*_, **__):
    pass


class Scheduler:
    """Prefills first, in chunks of 16 tokens. A test calls `turn` for each pass of the loop."""

    disaggregation_mode, dllm_config, enable_overlap_mlx = Bag(name="NULL"), None, False
    model_config, enable_lora, disable_radix_cache = Bag(context_len=2048), False, True
    max_prefill_tokens, chunked_prefill_size, max_total_num_tokens, page_size = 999, 16, 640, 4

    def __init__(self, device="cuda", overlap=False, slots=4, speculates=False):
        self.device, self._overlap, self._slots = device, overlap, slots
        self.spec_algorithm = Bag(is_none=lambda: not speculates)
        self.grammar_manager = Bag(process_req_with_grammar=lambda req: req.needs_grammar)
        self.output_streamer = type("Streamer", (), {"__slots__": (), "stream_output": _nothing})()
        self.request_retirer = Bag(retract=_nothing, release=_nothing, abort_retracted=_nothing)
        self.pause_state = Bag(start_window=_nothing, resume=_nothing)
        stats = Bag(get_kv_token_stats=lambda: (160, 0.25))
        self.pool_stats_observer = Bag(get_pool_stats=lambda: stats)
        self.waiting_queue, self.running_batch = [], _batch([], decodes=True)
        self.forward_ct, self.prefill_admission_no_token = 0, False
        self.kv_is_full = self.must_retract = False
        self._chunked, self._prefilled, self._in_flight = None, [], deque()

    get_init_info = forward = _nothing

    def get_max_running_requests(self):
        return self._slots

    get_admission_cap = get_max_running_requests

    def submit(self, *reqs):
        for req in reqs:
            if not self.grammar_manager.process_req_with_grammar(req):
                self._add_request_to_queue(req)

    def abort(self, req):
        if req in self.waiting_queue:
            self.waiting_queue.remove(req)
            req.finished_reason = reason("abort")
            self.request_retirer.release(req, checkpoint=False)
        else:
            req.to_finish = reason("abort")

    def turn(self):
        """Return whether it had anything to do."""
        late = len(self._in_flight)
        if batch := self.get_next_batch_to_run(running_batch=self.running_batch, last_batch=None):
            result = self.run_batch(batch)
            self._in_flight.append((Bag(**vars(batch) | {"reqs": batch.reqs[:]}), result))
        if late or (batch and not self._overlap):
            self.process_batch_result(*self._in_flight.popleft())
        return bool(batch or late)

    def drain(self):
        while self.turn():
            pass

    def _add_request_to_queue(self, req, is_retracted=False):
        self.waiting_queue.append(req)

    def get_next_batch_to_run(self, running_batch, last_batch):
        seated, self._prefilled = running_batch.reqs + self._prefilled, []
        running_batch.reqs = [req for req in seated if not req.finished_reason]
        running_batch.batch_is_full &= len(running_batch.reqs) == len(seated)
        if req := self._chunked or self._admit():
            before, total = req.computed, len(req.origin_input_ids) + len(req.output_ids)
            req.computed = min(total, before + self.chunked_prefill_size)
            self._chunked, self._prefilled = (req, []) if req.computed < total else (None, [req])
            lens = {"extend_lens": [req.computed - before], "prefix_lens": [before]}
            return _batch([req], decodes=False, chunked_req=self._chunked, **lens)
        if self.must_retract and len(running_batch.reqs) > 1:
            req, self.must_retract = running_batch.reqs.pop(), False
            req.computed, running_batch.batch_is_full = 0, False
            self.request_retirer.retract(req, evict_for_req_count=1, offload_kv=True)
            self._add_request_to_queue(req, is_retracted=True)
        return running_batch if running_batch.reqs else None

    def _admit(self):
        running, self.prefill_admission_no_token = self.running_batch, False
        if running.batch_is_full or not self.waiting_queue:
            return None
        if len(running.reqs) < self._slots and not self.kv_is_full:
            return self.waiting_queue.pop(0)
        running.batch_is_full = True
        self.prefill_admission_no_token = len(running.reqs) < self._slots
        return None

    def run_batch(self, batch):
        self.forward()
        batch.forward_iter = self.forward_ct = self.forward_ct + 1
        drafts = batch.forward_mode.is_decode() and not self.spec_algorithm.is_none()
        accepted = [2] * len(batch.reqs) if drafts else None
        return Bag(num_correct_drafts_per_req_cpu=accepted, speculative_num_draft_tokens=None)

    def process_batch_result(self, batch, result):
        gone = [*self.waiting_queue, getattr(batch, "chunked_req", None)]
        members = [req for req in batch.reqs if not req.finished_reason and req not in gone]
        for req in members:
            req.put_out(3 if result.num_correct_drafts_per_req_cpu else 1)
        self.output_streamer.stream_output(members, False)
        for req in members:
            if req.finished_reason:
                self.request_retirer.release(req, checkpoint=True)


class App:
    async def __call__(self, scope, receive, send):
        await send({"type": "http.response.start", "status": scope["handler"]() or 200})
        await send({"type": "http.response.body", "body": scope["reply"]})


class TokenizerManager:
    def __init__(self):
        self.rid_to_state = {}
        self.init_request_dispatcher()

    def accept(self, *rids):
        """Return the new states of some requests."""
        stats, obj = Bag(created_time=time.perf_counter()), Bag(lora_path=None)
        state = {"time_stats": stats, "obj": obj, "dispatched": False, "abort_sent": False}
        new = {rid: Bag(**state, output_ids=[]) for rid in rids}
        self.rid_to_state |= new
        return new

    def send(self, rid, stream=False):
        self._send_one_request(Bag(rid=rid, stream=stream, input_ids=[1] * 10, mm_inputs=None))

    def receive(self, rid, tokens, kind=None, status=None):
        reasons = [kind and reason(kind, status).to_json()]
        self._handle_batch_output(
            Bag(rids=[rid], finished_reasons=reasons, completion_tokens=[tokens])
        )

    def _release_req_states_on_failure(self, request_states):
        for rid in request_states:
            del self.rid_to_state[rid]

    init_request_dispatcher = _handle_batch_request = _send_one_request = _nothing
    _send_batch_request = _handle_batch_output = _handle_abort_req = _nothing
    _set_engine_state_field = _nothing
