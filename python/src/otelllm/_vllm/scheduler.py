"""Watches vLLM's scheduler: the queue, and every step.

This runs between the engine's steps, so it makes as few passes over a batch as it can.
"""

import itertools
import time
from collections import deque
from collections.abc import Iterable
from typing import Any

from .._engine import Engine
from .._log import logger
from .._profiler import Profiler
from .._step import Step
from .identity import identify, new_hooks
from .requests import describe, guess_parent
from .waits import Waits

# Far more than any pipeline holds; bounds the steps whose results never come.
_MAX_IN_FLIGHT = 256


def watch_scheduler(scheduler: Any, *, joined: bool) -> None:
    """Hook a scheduler, once. It is joined if the frontend and the workers report too."""
    if getattr(scheduler, "otelllm_watched", False):
        return
    hooks = new_hooks("the scheduler")
    with hooks.guard():
        scheduler.otelllm_watched = True
        config = scheduler.vllm_config
        hooks.engine = engine = Engine(**identify(config, joined=joined), **_limits(config))
        waits = Waits(scheduler, engine)
        watcher = _Watcher(scheduler, engine, waits, joined)
        hooks.wrap(scheduler, "add_request", watcher.added)
        hooks.wrap(scheduler, "finish_requests", watcher.finished)
        hooks.wrap(scheduler, "schedule", watcher.scheduled, before=watcher.count_running)
        hooks.wrap(scheduler, "update_from_output", watcher.updated, before=watcher.count_drafts)
        hooks.wrap(scheduler, "shutdown", before=engine.close)
        if connector := getattr(scheduler, "connector", None):
            hooks.wrap(connector, "update_state_after_alloc", watcher.transferring)
        if hasattr(scheduler, "set_pause_state"):
            hooks.wrap(scheduler, "set_pause_state", waits.pause_changed)
        else:
            logger.info("otelllm: this vLLM does not say when it is paused or asleep.")


def _limits(config: Any) -> dict[str, Any]:
    cache, limits = config.cache_config, config.scheduler_config
    lora, spec = config.lora_config, config.speculative_config
    return {
        "max_model_len": config.model_config.max_model_len,
        "max_sequences": limits.max_num_seqs,
        "max_step_tokens": limits.max_num_batched_tokens,
        "kv_blocks": cache.num_gpu_blocks,
        "block_size": cache.block_size,
        "prefix_caching": bool(cache.enable_prefix_caching),
        "max_adapters": lora.max_loras if lora else 0,
        "draft_tokens": spec.num_speculative_tokens if spec else 0,
        "cache_config": cache.metrics_info(),
    }


class _Watcher:
    def __init__(self, scheduler: Any, engine: Engine, waits: Waits, joined: bool) -> None:
        self._scheduler, self._engine, self._waits, self._joined = scheduler, engine, waits, joined
        self._numbers = itertools.count(1)
        self._profiler = Profiler()
        self._profiled_in_flight: Any = None
        # Async scheduling and pipelines plan several steps before the first one ends.
        self._in_flight: deque[tuple[Any, Step]] = deque(maxlen=_MAX_IN_FLIGHT)
        self._open: dict[str, None] = {}  # in the order of arrival
        self._evicted: set[str] = set()  # preempted, and not yet back
        self._transfers: dict[str, int] = {}  # tokens, for requests not yet admitted
        self._drafts: dict[str, tuple[int, int]] = {}
        self._was_running = 0
        self._kv_usage: float | None = None

    def added(self, _t: float, _result: None, request: Any, *_: Any, **__: Any) -> None:
        id_ = request.request_id
        # More input for a streaming session reuses the id, and is not queued as itself.
        if self._scheduler.requests.get(id_) is not request:
            return
        self._open[id_] = None
        facts = describe(request) | guess_parent(id_)
        self._engine.start_request(id_, prompt_tokens=request.num_prompt_tokens, **facts).queued()
        self._waits.added(request)

    def finished(self, _t: float, _result: Any, request_ids: Any, finished_status: Any) -> None:
        if isinstance(request_ids, str):
            request_ids = [request_ids]
        elif not isinstance(request_ids, list | set | tuple):
            request_ids = self._open  # all of them, or an iterator that has been read
        for id_ in [id_ for id_ in request_ids if self._has_left(id_)]:
            self._forget(id_)
            if finished_status.name == "FINISHED_ERROR":
                self._engine.request(id_).fail()
            else:
                self._engine.request(id_).abort()
        self._report_kv_usage()

    def transferring(
        self, _t: float, _result: None, request: Any, blocks: Any, num_external_tokens: int
    ) -> None:
        if num_external_tokens:
            self._transfers[request.request_id] = num_external_tokens

    def count_running(self, *_: Any, **__: Any) -> None:
        self._was_running = len(self._scheduler.running)

    def scheduled(self, called: float, plan: Any, *_: Any, **__: Any) -> None:
        now = time.monotonic()
        tokens, requests = plan.num_scheduled_tokens, self._scheduler.requests
        preempted = getattr(plan, "preempted_req_ids", None) or ()
        self._evicted.update(preempted)
        admitted = {new.req_id: new.num_computed_tokens for new in plan.scheduled_new_reqs}
        if self._evicted:
            for id_ in tokens.keys() & self._evicted:
                admitted[id_] = max(0, requests[id_].num_computed_tokens - tokens[id_])
                self._evicted.remove(id_)
        # Older vLLM does not say whom it preempted, so look, but only if someone is missing.
        if not preempted and len(self._scheduler.running) < self._was_running + len(admitted):
            preempted = {id_ for id_, r in requests.items() if r.status.name == "PREEMPTED"}
            preempted -= self._evicted
            self._evicted |= preempted
        self._waits.review(admitted, called)
        if not tokens and not preempted:
            return

        number = next(self._numbers)
        step = self._engine.start_step(number=number, at=called)
        step.add_phase("schedule", called, now)
        step.decode(tokens)
        for id_ in preempted:
            step.preempt(id_)
        for id_, computed in admitted.items():
            self._admit(step, requests[id_], computed)
            step.schedule(id_, tokens[id_])
        if plan.total_num_scheduled_tokens - len(tokens) > sum([tokens[i] - 1 for i in admitted]):
            for id_, count in tokens.items():
                if count != 1 and id_ not in admitted:
                    step.schedule(id_, count)
        self._in_flight.append((plan, step))
        if self._joined and tokens:
            self._tell_workers(plan, number)

    def count_drafts(
        self, scheduler_output: Any, model_runner_output: Any, *_: Any, **__: Any
    ) -> None:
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

    def updated(self, _t: float, by_client: Any, scheduler_output: Any, *_: Any, **__: Any) -> None:
        end, outputs, stats = time.monotonic(), [], None
        for batch in by_client.values():
            end = batch.timestamp  # the stamp that vLLM's own metrics use
            outputs += batch.outputs
            stats = batch.scheduler_stats or stats
        lookups = _lookups(stats) if stats else []
        step = self._step_of(scheduler_output)
        if step is None:
            # An engine that waits for remote KV blocks spins through empty steps.
            if not any(cache.queries or cache.reset for _, cache in lookups):
                self._report_kv_usage()
                return
            step = self._engine.start_step(at=end)
        for name, cache in lookups:
            step.lookups(name, cache.queries, cache.hits)
            if name == "prefix" and cache.reset:
                step.cache_reset()
        self._kv_usage = self._scheduler.kv_cache_manager.usage
        step.kv_usage(min(max(self._kv_usage, 0.0), 1.0))
        last_outputs = self._report_outputs(step, scheduler_output, outputs)
        cut_short = [o for o in last_outputs if not self._finish(step, o)]
        step.end(at=end)

        for output in cut_short:
            request = self._engine.request(output.request_id)
            if output.request_id in self._open:
                request.waiting("client", at=end)  # a streaming session, between its turns
            elif str(output.finish_reason) == "error":
                request.fail(at=end)
            else:
                request.abort(at=end)
        self._waits.stepped(scheduler_output.num_scheduled_tokens, end)

    def _admit(self, step: Step, request: Any, computed: int) -> None:
        transferred = min(self._transfers.pop(request.request_id, 0), computed)
        cached = computed - transferred
        if (stats := getattr(request, "prefill_stats", None)) and not request.num_preemptions:
            cached, transferred = stats.num_local_cached_tokens, stats.num_external_cached_tokens
        step.cached(request.request_id, cached)
        if transferred:
            step.transferred(request.request_id, transferred)

    def _tell_workers(self, plan: Any, number: int) -> None:
        """Put the step's number on the plan, which vLLM copies to every worker."""
        plan.otelllm_step = number
        if self._profiler.is_due(number):
            self._profiled_in_flight = plan
        if self._profiled_in_flight is not None:
            # The profiler holds up the steps that overlap its own, too.
            for _, step in self._in_flight:
                step.profiled()

    def _step_of(self, plan: Any) -> Step | None:
        if plan is self._profiled_in_flight:
            self._profiled_in_flight = None
        for entry in self._in_flight:
            if entry[0] is plan:
                while self._in_flight.popleft() is not entry:
                    pass
                return entry[1]
        return None

    def _report_outputs(self, step: Step, plan: Any, outputs: list[Any]) -> list[Any]:
        """Report the members that did not put out just one token, and return the last outputs."""
        members = plan.num_scheduled_tokens
        last = [output for output in outputs if output.finish_reason is not None]
        # Without drafts, an output that is not a request's last has one token.
        irregular = outputs if plan.scheduled_spec_decode_tokens else last
        for output in irregular:
            if (id_ := output.request_id) in members:
                step.output(id_, len(output.new_token_ids))
                if id_ in self._drafts:
                    step.draft(id_, *self._drafts[id_])
        if len(outputs) - sum([o.request_id not in members for o in last]) < len(members):
            for id_ in members.keys() - [output.request_id for output in outputs]:
                step.output(id_, 0)
        return last

    def _finish(self, step: Step, output: Any) -> bool:
        """Report a last output in its step, and return True, if the request ran to its end."""
        id_, reason = output.request_id, str(output.finish_reason)
        if not self._has_left(id_):
            return False
        self._forget(id_)
        if reason in ("abort", "error"):
            return False
        if reason == "length":
            step.finish(id_, "length")
        else:
            step.finish(id_, reason=None if reason == "stop" else reason)
        return True

    def _has_left(self, id_: str) -> bool:
        request = self._scheduler.requests.get(id_)
        return request is None or bool(request.is_finished())

    def _forget(self, id_: str) -> None:
        self._open.pop(id_, None)
        self._evicted.discard(id_)
        self._transfers.pop(id_, None)

    def _report_kv_usage(self) -> None:
        if (usage := self._scheduler.kv_cache_manager.usage) != self._kv_usage:
            self._kv_usage = usage
            self._engine.kv_usage(min(max(usage, 0.0), 1.0))


def _lookups(stats: Any) -> Iterable[tuple[Any, Any]]:
    if external := getattr(stats, "connector_prefix_cache_stats", None):
        return ("prefix", stats.prefix_cache_stats), ("external", external)
    return (("prefix", stats.prefix_cache_stats),)
