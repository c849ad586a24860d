"""A toy scheduler with the attributes that the plugin reads of vLLM's."""

import enum
import time
from dataclasses import dataclass, field
from types import SimpleNamespace as Bag

Status = enum.Enum(
    "Status",
    "WAITING WAITING_FOR_FSM WAITING_FOR_REMOTE_KVS RUNNING PREEMPTED "
    "FINISHED_ABORTED FINISHED_ERROR",
)
Pause = enum.Enum("Pause", "UNPAUSED PAUSED_NEW PAUSED_ALL")
PARALLEL = {
    "data_parallel_rank": 0,
    "data_parallel_size": 1,
    "data_parallel_size_local": 1,
    "tensor_parallel_size": 1,
    "pipeline_parallel_size": 1,
    "distributed_executor_backend": "uni",
}


def config(**parallel):
    return Bag(
        model_config=Bag(served_model_name="m", max_model_len=64),
        cache_config=Bag(
            block_size=16, num_gpu_blocks=8, enable_prefix_caching=False, metrics_info=dict
        ),
        parallel_config=Bag(**PARALLEL | parallel),
        lora_config=None,
        speculative_config=Bag(num_speculative_tokens=4),
    )


@dataclass(eq=False)
class Request:
    request_id: str
    num_prompt_tokens: int = 10
    max_tokens: int = 100
    trace_headers: dict | None = None
    arrival_time: float = field(default_factory=time.time)
    num_computed_tokens: int = 0  # before admission: what the prefix cache holds
    num_output_tokens: int = 0
    status: Status = Status.WAITING
    lora_request: Bag | None = None
    structured_output_request: Bag | None = None
    has_encoder_inputs: bool = False
    prompt_token_ids: range = range(10)
    cache_salt: str | None = None
    session_id: str | None = None
    mm_features: tuple = ()
    prompt_logprobs: int | None = None

    @property
    def sampling_params(self):
        return Bag(max_tokens=self.max_tokens, prompt_logprobs=self.prompt_logprobs)

    def is_finished(self):
        return self.status.name.startswith("FINISHED")


class Scheduler:
    """Admits whatever waits, unless told to preempt."""

    names_the_preempted = False
    max_num_running_reqs, max_num_scheduled_tokens = 4, 32
    kv_cache_config = Bag(kv_cache_groups=["attention"])

    def __init__(self, vllm_config):
        self.vllm_config = vllm_config
        self.requests, self.running = {}, []
        self.kv_cache_manager = Bag(usage=0.25)
        self.connector = Bag(update_state_after_alloc=lambda request, blocks, tokens: None)
        self.structured_output_manager = Bag(grammar_bitmask=lambda *_: "masks")
        self.finished_req_ids = set()
        self.is_shut_down = False

    @property
    def waiting(self):
        return [r for r in self.requests.values() if r not in self.running]

    def set_pause_state(self, pause_state):
        pass

    def get_grammar_bitmask(self, scheduler_output):
        ids = [r.request_id for r in self.running if r.structured_output_request]
        return ids and self.structured_output_manager.grammar_bitmask(self.requests, ids, {})

    def add_request(self, request):
        self.requests.setdefault(request.request_id, request)

    def finish_requests(self, request_ids, finished_status):
        ids = [request_ids] if isinstance(request_ids, str) else request_ids
        ended = [self.requests.pop(i) for i in ids or list(self.requests) if i in self.requests]
        self.running = [r for r in self.running if r not in ended]
        self.finished_req_ids.update(r.request_id for r in ended)
        return ended

    def schedule(self, preempt=(), skip=(), drafts=None):
        scheduled = {}
        new = [
            Bag(req_id=i, num_computed_tokens=r.num_computed_tokens)
            for i, r in self.requests.items()
            if r.status is Status.WAITING and i not in skip
        ]
        for id_, request in self.requests.items():
            if id_ in skip:
                continue
            if id_ in preempt:
                request.status, request.num_computed_tokens = Status.PREEMPTED, 0
                continue
            known = request.num_prompt_tokens + request.num_output_tokens
            request.status = Status.RUNNING
            scheduled[id_] = max(1, known - request.num_computed_tokens)
            request.num_computed_tokens += scheduled[id_]
        self.running = [self.requests[id_] for id_ in scheduled]
        return Bag(
            num_scheduled_tokens=scheduled,
            total_num_scheduled_tokens=sum(scheduled.values()),
            scheduled_spec_decode_tokens=drafts or {},
            scheduled_new_reqs=new,
            scheduled_encoder_inputs={
                n.req_id: [0] for n in new if self.requests[n.req_id].has_encoder_inputs
            },
            finished_req_ids=set(),
            preempted_req_ids=set(preempt) if self.names_the_preempted else None,
        )

    def update_from_output(self, scheduler_output, model_runner_output):
        result, outputs = model_runner_output, []
        for id_, tokens in zip(result.req_ids, result.sampled_token_ids, strict=True):
            request = self.requests.get(id_)
            if request is None or not tokens:
                continue
            del tokens[request.max_tokens - request.num_output_tokens :]
            request.num_output_tokens += len(tokens)
            reason = result.finish.get(id_)
            if request.num_output_tokens == request.max_tokens:
                reason = "length"
            if reason:
                Scheduler.finish_requests(self, id_, None)
            outputs.append(Bag(request_id=id_, new_token_ids=tokens, finish_reason=reason))
        return {0: Bag(outputs=outputs, timestamp=time.monotonic(), scheduler_stats=None)}

    def shutdown(self):
        self.is_shut_down = True


def complete(scheduler, plan, tokens=None, finish=None, **more):
    """End a step, in which each member puts out one token unless `tokens` says otherwise."""
    ids = list(plan.num_scheduled_tokens)
    sampled = [[7] * (tokens or {}).get(id_, 1) for id_ in ids]
    result = Bag(req_ids=ids, sampled_token_ids=sampled, finish=finish or {}, **more)
    return scheduler.update_from_output(plan, result)


def step(scheduler, **outcome):
    return complete(scheduler, scheduler.schedule(), **outcome)
