"""Watches vLLM's scheduler: the queue, and every step.

This runs between the engine's steps, so it only reads what may change. Steps makes reports of that.
"""

import itertools
import time
from operator import attrgetter
from typing import Any

from .._engine import Engine
from .._hooks import Later, only
from .._log import logger
from .._stream import send_soon
from .cluster import is_copy
from .evidence import watch_grammar_masks
from .identity import identify, new_hooks
from .steps import Steps
from .waits import Waits

_ID = attrgetter("request_id")


def watch_scheduler(scheduler: Any) -> None:
    """Hook a scheduler that has just been built."""
    hooks = new_hooks("the scheduler")
    with hooks.guard():
        config = scheduler.vllm_config
        if is_copy(config.parallel_config):
            return
        limits = _limits(scheduler)
        hooks.engine = engine = Engine(**identify(config), **limits)
        hooks.close_with(scheduler)
        waits = Waits(scheduler, engine, hooks.later, limits["max_sequences"])
        steps = Steps(engine, bool(config.cache_config.enable_prefix_caching))
        watcher = _Watcher(scheduler, steps, waits, hooks.later)
        drafts = config.speculative_config or getattr(config, "diffusion_config", None)
        before_update = watcher.count_drafts if drafts else None
        hooks.wrap(scheduler, "add_request", watcher.added)
        hooks.wrap(scheduler, "finish_requests", watcher.finished)
        hooks.wrap(scheduler, "schedule", watcher.scheduled)
        hooks.wrap(scheduler, "update_from_output", watcher.updated, before=before_update)
        hooks.wrap(scheduler, "shutdown", before=engine.close)
        if connector := getattr(scheduler, "connector", None):
            hooks.wrap(connector, "update_state_after_alloc", watcher.transferring)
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
    def __init__(self, scheduler: Any, steps: Steps, waits: Waits, later: Later) -> None:
        self._scheduler, self._steps, self._waits, self._later = scheduler, steps, waits, later
        self._numbers = itertools.count(1)
        self._evicted: set[str] = set()  # preempted, and not yet back
        self._drafts: dict[str, tuple[int, int]] = {}
        self._was_running = 0

    def added(self, _called: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        # More input for a streaming session reuses the id, and is not queued as itself.
        if self._scheduler.requests.get(request.request_id) is request:
            self._later((self._steps.queued, request, time.monotonic()))
            if self._waits.paused or request.structured_output_request:
                self._waits.added(request)

    def finished(self, called: float, result: Any, request_ids: Any, finished_status: Any) -> None:
        scheduler = self._scheduler
        self._was_running = len(scheduler.running)
        if finished_status.name == "FINISHED_ERROR":
            for request in result:
                error_type = _error_type(request, scheduler)
                self._later((self._steps.failed, request.request_id, error_type, called))
        if isinstance(request_ids, str):
            request_ids = [request_ids]
        if isinstance(request_ids, list | set | tuple):
            if not request_ids:
                return
            ended = [id_ for id_ in request_ids if not self._is_open(id_)]
            self._later((self._steps.aborted, ended, called))
        else:  # all of them, or an iterator that has been read
            left = {id_ for id_ in scheduler.requests if self._is_open(id_)}
            self._later((self._steps.aborted_all_but, left, called))
        self._later((self._steps.kv_usage, scheduler.kv_cache_manager.usage, called))

    def transferring(
        self, _called: float, _result: None, request: Any, blocks: Any, num_external_tokens: int
    ) -> None:
        if num_external_tokens:
            self._later((self._steps.transferring, request.request_id, num_external_tokens))

    def scheduled(self, called: float, plan: Any, *_: Any, **__: Any) -> None:
        now, scheduler, tokens = time.monotonic(), self._scheduler, plan.num_scheduled_tokens
        admitted = {}
        for new in plan.scheduled_new_reqs:
            request = scheduler.requests[new.req_id]
            admitted[new.req_id] = new.num_computed_tokens, getattr(request, "prefill_stats", None)
        preempted = getattr(plan, "preempted_req_ids", None)
        was_running, self._was_running = self._was_running, len(scheduler.running)
        if preempted or self._evicted or self._was_running < was_running + len(admitted):
            preempted = self._follow_evictions(plan, preempted, admitted, was_running)
        if self._waits.possible:
            self._waits.review(admitted, called)
        if tokens or preempted:
            # vLLM copies the plan to every worker, and the number with it.
            plan.otelllm_step = number = next(self._numbers)
            total = plan.total_num_scheduled_tokens
            self._later(
                (self._steps.started, number, called, now, tokens, total, admitted, preempted)
            )
            if limit := self._waits.limit():
                self._later((self._steps.limited, number, limit))
            if encoded := plan.scheduled_encoder_inputs:
                self._later((self._steps.encodes, number, only(encoded)))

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
        end = end or time.monotonic()

        # Without drafts, an output that is not its request's last has one token.
        irregular, answered, between_turns = [], len(outputs), []
        for output in outputs:
            if output.finish_reason is not None:
                irregular.append(output)
                answered -= output.request_id not in members
                if output.request_id in scheduler.requests and self._is_open(output.request_id):
                    between_turns.append(output.request_id)
        if self._drafts:
            irregular = outputs
        silent = members.keys() - map(_ID, outputs) if answered < len(members) else ()
        usage = stats.kv_cache_usage if stats else scheduler.kv_cache_manager.usage
        number = getattr(plan, "otelllm_step", None)
        outcome = irregular, silent, self._drafts, between_turns
        self._later((self._steps.finished, number, end, outcome, stats, usage))
        if self._waits.paused:
            self._waits.stepped(members, end)
        if not scheduler.requests:
            send_soon()  # vLLM may kill this process as soon as it has its last output

    def _follow_evictions(
        self, plan: Any, preempted: Any, admitted: dict[str, Any], was_running: int
    ) -> set[str]:
        """Add the requests that are back to the admitted, and return those just preempted."""
        requests, tokens = self._scheduler.requests, plan.num_scheduled_tokens
        self._evicted.update(preempted or ())
        self._evicted -= plan.finished_req_ids
        for id_ in tokens.keys() & self._evicted:
            admitted[id_] = max(0, requests[id_].num_computed_tokens - tokens[id_]), None
            self._evicted.remove(id_)
        # Older vLLM does not say whom it preempted, so look, but only if someone is missing.
        if not preempted and self._was_running < was_running + len(admitted):
            preempted = {id_ for id_, r in requests.items() if r.status.name == "PREEMPTED"}
            preempted -= self._evicted
            self._evicted |= preempted
        return set(preempted or ())

    def _is_open(self, id_: str) -> bool:
        request = self._scheduler.requests.get(id_)
        return request is not None and not request.is_finished()


def _error_type(request: Any, scheduler: Any) -> str:
    """Name the failure of a request outside its steps. vLLM keeps no record of what it was."""
    if isinstance(getattr(request.structured_output_request, "grammar", None), Exception):
        return "invalid_grammar"
    if not request.has_encoder_inputs:
        return "kv_load_failed"
    return "input_load_failed" if scheduler.connector else "encoder_input_missing"
