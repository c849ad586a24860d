"""Watches vLLM's scheduler: the queue, and every step.

This runs between the engine's steps, so it only reads what may change. The writer does the rest.
"""

from operator import attrgetter
from time import monotonic
from typing import Any

from .._hooks import Evidence, Hooks
from .._lines import Line
from .._log import logger
from .._profiler import Profiler
from .._stream import Stream
from .._writer import send_soon
from .cluster import connect, is_copy
from .steps import Steps, failure
from .waits import Waits

_ID = attrgetter("request_id")
# Far more than any pipeline holds; bounds the steps whose results never come.
_MAX_IN_FLIGHT = 256


def watch_scheduler(scheduler: Any) -> None:
    """Hook a scheduler that has just been built."""
    with Hooks("vllm", "the scheduler") as hooks:
        config = scheduler.vllm_config
        if is_copy(config.parallel_config):
            return
        limits = _limits(scheduler)
        engine = connect(hooks, scheduler, config, **limits)
        waits = Waits(scheduler, hooks, limits["max_sequences"])
        watcher = _Watcher(scheduler, waits, engine._stream, limits["max_sequences"])
        drafts = config.speculative_config or getattr(config, "diffusion_config", None)
        before, plan = watcher.count_drafts if drafts else None, ("scheduler_output",)
        hooks.wrap(scheduler, "add_request", watcher.added, hot=("request",))
        hooks.wrap(scheduler, "finish_requests", watcher.finished)
        hooks.wrap(scheduler, "schedule", watcher.scheduled, hot=())
        hooks.wrap(scheduler, "update_from_output", watcher.updated, before=before, hot=plan)
        hooks.wrap(scheduler, "shutdown", before=engine.close)
        if connector := getattr(scheduler, "connector", None):
            hooks.wrap(connector, "update_state_after_alloc", _transferring)
        if hasattr(scheduler, "set_pause_state"):
            hooks.wrap(scheduler, "set_pause_state", waits.pause_changed)
        else:
            logger.info("otelllm: this vLLM does not say when it is paused or asleep.")
        with Evidence("grammar", hooks) as grammar:
            manager = scheduler.structured_output_manager
            grammar.time(manager, "grammar_bitmask", lambda _masks, _requests, ids, *_: ids)


def _limits(scheduler: Any) -> dict[str, Any]:
    """Return the limits that the scheduler goes by, which are not always its flags."""
    config = scheduler.vllm_config
    cache, parallel = config.cache_config, config.parallel_config
    lora, spec = config.lora_config, config.speculative_config
    # A token of a hybrid model takes room in several groups of layers, which share the blocks.
    groups = max(1, len(scheduler.kv_cache_config.kv_cache_groups))
    kv_tokens = cache.num_gpu_blocks // groups * cache.block_size
    return {
        "max_model_len": config.model_config.max_model_len,
        "max_sequences": getattr(scheduler, "max_num_active_reqs", scheduler.max_num_running_reqs),
        "max_step_tokens": scheduler.max_num_scheduled_tokens,
        "kv_blocks": cache.num_gpu_blocks,
        "block_size": cache.block_size,
        "kv_tokens": getattr(cache, "kv_cache_size_tokens", None) or kv_tokens,
        # vLLM tells a rank that need not keep step with the others that it is the only one.
        "lockstep": parallel.data_parallel_size > 1,
        "pipeline_stages": parallel.pipeline_parallel_size,
        "max_adapters": lora.max_loras if lora else 0,
        "draft_tokens": spec.num_speculative_tokens if spec else 0,
        "cache_config": cache.metrics_info(),
    }


class _Watcher:
    def __init__(self, scheduler: Any, waits: Waits, stream: Stream, slots: int) -> None:
        self._scheduler, self._waits, self._stream, self._slots = scheduler, waits, stream, slots
        self._later, self._profiler = stream.notes.append, Profiler()
        self._steps = Steps(stream.roster, scheduler.vllm_config.cache_config.enable_prefix_caching)
        # Async scheduling and pipelines plan several steps before the first one ends.
        self._in_flight: dict[int, tuple[Line, dict[str, Line]]] = {}  # each one's line and rows
        self._evicted: set[str] = set()  # preempted, and not yet back
        self._was_running = 0

    def added(self, _called: float, _result: None, args: Any) -> None:
        request = args[0]
        # More input for a streaming session reuses the id, and is not queued as itself.
        if self._scheduler.requests.get(request.request_id) is request:
            self._later((self._steps.queued, request, monotonic()))
            if self._waits.paused or request.structured_output_request:
                self._waits.added(request, monotonic())

    def finished(self, called: float, result: Any, request_ids: Any, finished_status: Any) -> None:
        scheduler = self._scheduler
        self._was_running = len(scheduler.running)
        for request in result if finished_status.name == "FINISHED_ERROR" else ():
            self._later(failure(request.request_id, _error_type(request, scheduler), called))
        ids = [request_ids] if isinstance(request_ids, str) else request_ids
        if not isinstance(ids, list | set | tuple):  # all of them, or an iterator that was read
            ids = scheduler.finished_req_ids
        for id_ in ids:
            if not self._is_open(id_):
                self._later({"type": "abort", "t": called, "id": id_})
        if ids:
            self._later((self._steps.idled, called, scheduler.kv_cache_manager.usage))

    def scheduled(self, called: float, plan: Any, _args: Any) -> None:
        now, scheduler, members = monotonic(), self._scheduler, plan.num_scheduled_tokens
        rows = {}
        for new in plan.scheduled_new_reqs:
            request = scheduler.requests[new.req_id]
            rows[new.req_id] = _admission(request, members, new.num_computed_tokens)
        preempted = getattr(plan, "preempted_req_ids", None)
        was_running, running = self._was_running, len(scheduler.running)
        self._was_running, missing = running, running < was_running + len(rows)
        if preempted or missing or self._evicted:
            preempted = self._follow_evictions(plan, rows, preempted, missing)
        if self._waits.possible:
            self._waits.review(rows, called)
        if not (members or preempted):
            return
        # vLLM copies the plan to every worker, and the number with it.
        plan.otelllm_step = self._stream.latest_step = number = self._stream.latest_step + 1
        phases = [{"name": "schedule", "t_start": called, "t_end": now}]
        line = {"type": "step", "t_start": called, "number": number, "phases": phases}
        self._in_flight.pop(number - _MAX_IN_FLIGHT, None)
        self._in_flight[number] = line, rows
        if preempted:
            line["preempted"] = list(preempted)
        # Not the size of the batch: a request keeps its slot while its last step is under way.
        if running + getattr(scheduler, "num_waiting_for_streaming_input", 0) >= self._slots:
            line["limit"] = "slots"
        elif getattr(scheduler, "prefill_kv_stopped", False):
            line["limit"] = "kv"
        # The profiler holds up the steps that overlap its own, too.
        if self._profiler.every and self._profiler.is_due(min(self._in_flight), number):
            for overlapping, _ in self._in_flight.values():
                overlapping["profiled"] = True

    def count_drafts(self, scheduler_output: Any, model_runner_output: Any) -> None:
        """Count accepted drafts now: the update cuts the sampled tokens at a stop."""
        plan, result = scheduler_output, model_runner_output
        if not (drafts := plan.scheduled_spec_decode_tokens):
            return
        _, rows = self._in_flight[plan.otelllm_step]
        # A worker that drafts for itself is scheduled placeholders, and says how many it used.
        drafted = getattr(result, "num_drafted_tokens_per_req", None)
        always = getattr(self._scheduler, "num_sampled_tokens_per_step", 1)
        for i, sampled in enumerate(result.sampled_token_ids or ()):
            if sampled and drafts.get(id_ := result.req_ids[i]):
                row = rows.setdefault(id_, {"id": id_, "scheduled": plan.num_scheduled_tokens[id_]})
                row["new"], row["accepted"] = len(sampled), max(0, len(sampled) - always)
                row["draft"] = len(drafts[id_]) if drafted is None else drafted[i]

    def updated(self, _called: float, by_client: Any, args: Any) -> None:
        scheduler, plan = self._scheduler, args[0]
        self._was_running = len(scheduler.running)
        outputs: list[Any] = []
        end = stats = None
        for batch in by_client.values():
            end = batch.timestamp  # the stamp that vLLM's own metrics use
            outputs = outputs + batch.outputs if outputs else batch.outputs
            stats = batch.scheduler_stats or stats
        end = end or monotonic()
        usage = stats.kv_cache_usage if stats else scheduler.kv_cache_manager.usage
        planned = self._in_flight.pop(getattr(plan, "otelllm_step", 0), None)
        if planned is None:
            self._later((self._steps.idled, end, usage, stats))
            return
        members, answered, last = plan.num_scheduled_tokens, len(outputs), []
        for output in outputs:
            if output.finish_reason is not None:
                id_ = output.request_id
                answered -= id_ not in members
                # A streaming session stays open at the end of a turn.
                last.append((output, id_ in scheduler.requests and self._is_open(id_)))
        silent = members.keys() - map(_ID, outputs) if answered < len(members) else ()
        if plan.scheduled_encoder_inputs:
            self._later((self._steps.encoded, planned[0], end, plan.scheduled_encoder_inputs))
        tokens = plan.total_num_scheduled_tokens
        self._later((self._steps.ended, planned, end, usage, stats, members, tokens, last, silent))
        if self._waits.paused:
            self._waits.stepped(members, end)
        if not scheduler.requests:
            send_soon()  # vLLM may kill this process as soon as it has its last output

    def _follow_evictions(self, plan: Any, rows: Line, preempted: Any, missing: bool) -> Any:
        """Give a row to the requests that are back, and return those just preempted."""
        requests, members = self._scheduler.requests, plan.num_scheduled_tokens
        if missing and not preempted:  # older vLLM does not say whom it preempted
            preempted = {id_ for id_, r in requests.items() if r.status.name == "PREEMPTED"}
            preempted -= self._evicted
        self._evicted = self._evicted.union(preempted or ()) - plan.finished_req_ids
        for id_ in members.keys() & self._evicted:
            computed = max(0, requests[id_].num_computed_tokens - members[id_])
            rows[id_] = rows.get(id_) or _admission(requests[id_], members, computed)
            self._evicted.remove(id_)
        return preempted

    def _is_open(self, id_: str) -> bool:
        request = self._scheduler.requests.get(id_)
        return request is not None and not request.is_finished()


def _transferring(
    _called: float, _result: None, request: Any, blocks: Any, num_external_tokens: int
) -> None:
    """Note the tokens whose KV comes from elsewhere for a request's next admission."""
    if num_external_tokens:
        request.otelllm_transferred = num_external_tokens


def _admission(request: Any, members: dict[str, int], computed: int) -> Line:
    """Return the row of a request that a step admits."""
    id_, stats = request.request_id, getattr(request, "prefill_stats", None)
    if stats and not request.num_preemptions:
        cached, transferred = stats.num_local_cached_tokens, stats.num_external_cached_tokens
    else:  # a readmission, or older vLLM
        transferred = min(getattr(request, "otelllm_transferred", 0), computed)
        cached = computed - transferred
    row = {"id": id_, "scheduled": members[id_], "new": 1, "cached": cached}
    if transferred:
        row["transferred"], request.otelllm_transferred = transferred, 0
    return row


def _error_type(request: Any, scheduler: Any) -> str:
    """Name the failure of a request outside its steps. vLLM keeps no record of what it was."""
    if isinstance(getattr(request.structured_output_request, "grammar", None), Exception):
        return "invalid_grammar"
    if not request.has_encoder_inputs:
        return "kv_load_failed"
    return "input_load_failed" if scheduler.connector else "encoder_input_missing"
