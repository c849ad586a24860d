"""A toy scheduler with the attributes that the plugin reads of vLLM's, and a toy ingest."""

import enum
import json
import socket
import time
from dataclasses import dataclass, field
from types import SimpleNamespace as Bag

Status = enum.Enum("Status", "WAITING RUNNING PREEMPTED FINISHED_ABORTED FINISHED_ERROR")


def config(is_async=False, **parallel):
    return Bag(
        model_config=Bag(served_model_name="m", max_model_len=64),
        cache_config=Bag(
            block_size=16, num_gpu_blocks=8, enable_prefix_caching=True, metrics_info=dict
        ),
        scheduler_config=Bag(max_num_seqs=4, max_num_batched_tokens=32, async_scheduling=is_async),
        parallel_config=Bag(**{"data_parallel_rank": 0, **parallel}),
        lora_config=None,
        speculative_config=None,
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
    sampling_params = True
    lora_request = None

    def is_finished(self):
        return self.status.name.startswith("FINISHED")


class Scheduler:
    """Admits whatever waits, unless told to preempt."""

    names_the_preempted = False

    def __init__(self, vllm_config):
        self.vllm_config = vllm_config
        self.requests, self.running = {}, []
        self.kv_cache_manager = Bag(usage=0.25)
        self.is_shut_down = False

    def add_request(self, request):
        self.requests.setdefault(request.request_id, request)

    def finish_requests(self, request_ids, finished_status):
        ids = [request_ids] if isinstance(request_ids, str) else request_ids
        ended = [self.requests.pop(i) for i in ids or list(self.requests) if i in self.requests]
        self.running = [r for r in self.running if r not in ended]
        return ended

    def get_request_counts(self):
        return len(self.running), len(self.requests) - len(self.running)

    def schedule(self, preempt=(), drafts=None):
        scheduled = {}
        new = [
            Bag(req_id=i, num_computed_tokens=r.num_computed_tokens)
            for i, r in self.requests.items()
            if r.status is Status.WAITING
        ]
        for id_, request in self.requests.items():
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
            scheduled_spec_decode_tokens=drafts or {},
            scheduled_new_reqs=new,
            finished_req_ids=set(),
            preempted_req_ids=set(preempt) if self.names_the_preempted else None,
        )

    def update_from_output(self, scheduler_output, result):
        outputs = []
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


def complete(scheduler, plan, tokens=None, finish=None):
    """End a step, in which each member puts out one token unless `tokens` says otherwise."""
    ids = list(plan.num_scheduled_tokens)
    sampled = [[7] * (tokens or {}).get(id_, 1) for id_ in ids]
    result = Bag(req_ids=ids, sampled_token_ids=sampled, finish=finish or {})
    return scheduler.update_from_output(plan, result)


def step(scheduler, **outcome):
    return complete(scheduler, scheduler.schedule(), **outcome)


class Ingest:
    """Listens on a Unix socket, and reads only when asked to."""

    def __init__(self, path):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(10)
        self.listener.bind(path)
        self.listener.listen()
        self.stream = None

    def read(self, until=None):
        """Return the lines up to the first of type `until`, or to the connection's end."""
        if self.stream is None:
            with self.listener.accept()[0] as connection:
                connection.settimeout(10)
                self.stream = connection.makefile()
        lines = []
        for text in self.stream:
            lines.append(json.loads(text))
            if lines[-1]["type"] == until:
                break
        return lines

    def next_connection(self):
        self.stream.close()
        self.stream = None

    def close(self):
        self.listener.close()
        if self.stream:
            self.stream.close()


def full_rows(lines):
    """Spell out the rows that short steps imply, by the rule in docs/events.md."""
    open_, running = set(), set()
    for line in lines:
        if line["type"] == "arrive":
            open_.add(line["id"])
        if line["type"] in ("finish", "abort", "error", "reject", "end"):
            open_.discard(line["id"])
        running &= open_
        if line["type"] != "step":
            continue
        rows = line.setdefault("requests", [])
        running -= set(line.get("preempted", ()))
        if decoding := line.pop("decoding", 0):
            implied = running - {row["id"] for row in rows} - set(line.pop("idle", ()))
            assert len(implied) == decoding
            rows += [{"id": id_, "scheduled": 1, "new": 1} for id_ in sorted(implied)]
        running |= {row["id"] for row in rows}
        open_ -= {row["id"] for row in rows if "finish" in row}
    return lines
