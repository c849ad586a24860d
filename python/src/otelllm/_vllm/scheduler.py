"""Watches vLLM's scheduler: the queue, and every step.

This runs between the engine's steps, so it only reads what may change. The writer does the rest.
"""

from operator import attrgetter
from time import monotonic
from typing import Any

from .._hooks import Hooks, evidence
from .._log import logger
from .._profiler import Profiler
from .._roster import Line
from .._stream import Stream, send_soon
from .cluster import connect, is_copy
from .evidence import watch_grammar_masks
from .requests import queued
from .steps import complete, failure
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
        engine = connect(hooks, config, **limits)
        hooks.close_with(scheduler)
        waits = Waits(scheduler, hooks, limits["max_sequences"])
        watcher = _Watcher(scheduler, waits, hooks, engine._stream)
        drafts = config.speculative_config or getattr(config, "diffusion_config", None)
        before_update = watcher.count_drafts if drafts else None
        hooks.wrap(scheduler, "add_request", watcher.added)
        hooks.wrap(scheduler, "finish_requests", watcher.finished)
        hooks.wrap(scheduler, "schedule", watcher.scheduled)
        hooks.wrap(scheduler, "update_from_output", watcher.updated, before=before_update)
        hooks.wrap(scheduler, "shutdown", before=engine.close)
        if connector := getattr(scheduler, "connector", None):
            hooks.wrap(connector, "update_state_after_alloc", _transferring)
        if hasattr(scheduler, "set_pause_state"):
            hooks.wrap(scheduler, "set_pause_state", waits.pause_changed)
        else:
            logger.info("otelllm: this vLLM does not say when it is paused or asleep.")
        watch_grammar_masks(scheduler, hooks)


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
    def __init__(self, scheduler: Any, waits: Waits, hooks: Hooks, stream: Stream) -> None:
        self._scheduler, self._waits, self._stream = scheduler, waits, stream
        self._later, self._profiler = hooks.later, Profiler()
        self._caches = bool(scheduler.vllm_config.cache_config.enable_prefix_caching)
        # Async scheduling and pipelines plan several steps before the first one ends.
        self._in_flight: dict[int, Line] = {}
        # When the device became free for the step that is first in flight.
        self._free_since = 0.0
        self._evicted: set[str] = set()  # preempted, and not yet back
        self._drafts: dict[str, tuple[int, int]] = {}
        self._was_running = 0
        self._kv_usage: float | None = None

    def added(self, _called: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        # More input for a streaming session reuses the id, and is not queued as itself.
        if self._scheduler.requests.get(request.request_id) is request:
            self._later((queued, request, self._caches, monotonic()))
            if self._waits.paused or request.structured_output_request:
                self._waits.added(request)

    def finished(self, called: float, result: Any, request_ids: Any, finished_status: Any) -> None:
        scheduler = self._scheduler
        self._was_running = len(scheduler.running)
        if finished_status.name == "FINISHED_ERROR":
            self._later([failure(r.request_id, _error_type(r, scheduler), called) for r in result])
        ids = [request_ids] if isinstance(request_ids, str) else request_ids
        if not isinstance(ids, list | set | tuple):  # all of them, or an iterator that was read
            ids = scheduler.finished_req_ids
        if ids:
            ended = (id_ for id_ in ids if not self._is_open(id_))
            self._later([{"type": "abort", "t": called, "id": id_} for id_ in ended])
            self._status(scheduler.kv_cache_manager.usage, called)

    def scheduled(self, called: float, plan: Any, *_: Any, **__: Any) -> None:
        now, scheduler, tokens = monotonic(), self._scheduler, plan.num_scheduled_tokens
        admitted = {}
        for new in plan.scheduled_new_reqs:
            request = scheduler.requests[new.req_id]
            stats = getattr(request, "prefill_stats", None)
            admitted[new.req_id] = _admission(request, tokens, new.num_computed_tokens, stats)
        preempted = getattr(plan, "preempted_req_ids", None)
        was_running, self._was_running = self._was_running, len(scheduler.running)
        if preempted or self._evicted or self._was_running < was_running + len(admitted):
            preempted = self._follow_evictions(plan, preempted, admitted, was_running)
        if self._waits.possible:
            self._waits.review(admitted, called)
        if not (tokens or preempted):
            return
        # vLLM copies the plan to every worker, and the number with it.
        plan.otelllm_step = self._stream.latest_step = number = self._stream.latest_step + 1
        if not self._in_flight:
            self._free_since = now
        self._in_flight.pop(number - _MAX_IN_FLIGHT, None)
        self._in_flight[number] = step = {
            "type": "step",
            "t_start": called,
            "number": number,
            "phases": [{"name": "schedule", "t_start": called, "t_end": now}],
            "serial": number,
            "rows": admitted,
            "batch": tokens,
            "vouched": True,  # one that is not running is admitted here, or has ended and is silent
        }
        if preempted:
            step["preempted"] = preempted
        if limit := self._waits.limit():
            step["limit"] = limit
        # The profiler holds up the steps that overlap its own, too.
        if self._profiler.every and self._profiler.is_due(min(self._in_flight), number):
            for overlapping in self._in_flight.values():
                overlapping["profiled"] = True

    def count_drafts(self, scheduler_output: Any, model_runner_output: Any) -> None:
        """Count accepted drafts now: the update cuts the sampled tokens at a stop."""
        self._drafts, result = {}, model_runner_output
        if not (drafts := scheduler_output.scheduled_spec_decode_tokens):
            return
        # A worker that drafts for itself is scheduled placeholders, and says how many it used.
        drafted = getattr(result, "num_drafted_tokens_per_req", None)
        always = getattr(self._scheduler, "num_sampled_tokens_per_step", 1)
        for i, sampled in enumerate(result.sampled_token_ids or ()):
            if sampled and drafts.get(id_ := result.req_ids[i]):
                proposed = len(drafts[id_]) if drafted is None else drafted[i]
                self._drafts[id_] = proposed, max(0, len(sampled) - always)

    def updated(
        self, _called: float, by_client: Any, scheduler_output: Any, *_: Any, **__: Any
    ) -> None:
        plan = scheduler_output
        scheduler, members = self._scheduler, plan.num_scheduled_tokens
        self._was_running = len(scheduler.running)
        outputs: list[Any] = []
        end = stats = None
        for batch in by_client.values():
            end = batch.timestamp  # the stamp that vLLM's own metrics use
            outputs = outputs + batch.outputs if outputs else batch.outputs
            stats = batch.scheduler_stats or stats
        end = end or monotonic()
        usage = stats.kv_cache_usage if stats else scheduler.kv_cache_manager.usage
        step = self._in_flight.pop(getattr(plan, "otelllm_step", 0), None)
        lookups = _lookups(stats) if stats else {}
        if step is None:
            if not any(lookups.values()):  # waiting for remote KV, vLLM spins through empty steps
                self._status(usage, end)
                return
            step = {"type": "step", "t_start": end, "serial": 0, "rows": {}}
        elif plan.scheduled_encoder_inputs:
            # A worker only launches the encoder, so its part of the step is not known.
            self._later([evidence("encoder", self._free_since, end, plan.scheduled_encoder_inputs)])
        step.update(lookups)
        step["t_end"], step["kv_usage"] = end, usage
        self._free_since, self._kv_usage = end if members else self._free_since, usage

        # Without drafts, an output that is not its request's last has one token.
        last = [output for output in outputs if output.finish_reason is not None]
        answered, between_turns = len(outputs), []
        for output in last:
            answered -= output.request_id not in members
            if output.request_id in scheduler.requests and self._is_open(output.request_id):
                between_turns.append(output.request_id)
        silent = members.keys() - map(_ID, outputs) if answered < len(members) else ()
        told, total = outputs if self._drafts else last, plan.total_num_scheduled_tokens
        self._later((complete, step, total, told, silent, self._drafts, between_turns))
        if self._waits.paused:
            self._waits.stepped(members, end)
        if not scheduler.requests:
            send_soon()  # vLLM may kill this process as soon as it has its last output

    def _follow_evictions(
        self, plan: Any, preempted: Any, admitted: dict[str, Line], was_running: int
    ) -> list[str]:
        """Add the requests that are back to the admitted, and return those just preempted."""
        requests, tokens = self._scheduler.requests, plan.num_scheduled_tokens
        self._evicted.update(preempted or ())
        self._evicted -= plan.finished_req_ids
        for id_ in tokens.keys() & self._evicted:
            computed = max(0, requests[id_].num_computed_tokens - tokens[id_])
            admitted[id_] = _admission(requests[id_], tokens, computed, None)
            self._evicted.remove(id_)
        # Older vLLM does not say whom it preempted, so look, but only if someone is missing.
        if not preempted and self._was_running < was_running + len(admitted):
            preempted = {id_ for id_, r in requests.items() if r.status.name == "PREEMPTED"}
            preempted -= self._evicted
            self._evicted |= preempted
        return list(preempted or ())

    def _status(self, kv_usage: float, at: float) -> None:
        if kv_usage != self._kv_usage:
            self._kv_usage = kv_usage
            self._later([{"type": "status", "t": at, "kv_usage": min(max(kv_usage, 0.0), 1.0)}])

    def _is_open(self, id_: str) -> bool:
        request = self._scheduler.requests.get(id_)
        return request is not None and not request.is_finished()


def _transferring(
    _called: float, _result: None, request: Any, blocks: Any, num_external_tokens: int
) -> None:
    """Note the tokens whose KV comes from elsewhere for a request's next admission."""
    if num_external_tokens:
        request.otelllm_transferred = num_external_tokens


def _admission(request: Any, tokens: dict[str, int], computed: int, prefill_stats: Any) -> Line:
    """Return the row of a request that a step admits."""
    transferred = min(getattr(request, "otelllm_transferred", 0), computed)
    cached = computed - transferred
    if prefill_stats:  # newer vLLM, at a first admission
        cached = prefill_stats.num_local_cached_tokens
        transferred = prefill_stats.num_external_cached_tokens
    row = {"id": request.request_id, "scheduled": tokens[request.request_id], "cached": cached}
    if transferred:
        row["transferred"], request.otelllm_transferred = transferred, 0
    return row


def _lookups(stats: Any) -> Line:
    """Return the fields of a step that say what it sought in the caches."""
    prefix = stats.prefix_cache_stats
    fields = {"prefix_queries": prefix.queries, "prefix_hits": prefix.hits}
    if prefix.reset:
        fields["cache_reset"] = True
    if external := getattr(stats, "connector_prefix_cache_stats", None):
        fields.update(external_queries=external.queries, external_hits=external.hits)
    return fields


def _error_type(request: Any, scheduler: Any) -> str:
    """Name the failure of a request outside its steps. vLLM keeps no record of what it was."""
    if isinstance(getattr(request.structured_output_request, "grammar", None), Exception):
        return "invalid_grammar"
    if not request.has_encoder_inputs:
        return "kv_load_failed"
    return "input_load_failed" if scheduler.connector else "encoder_input_missing"
