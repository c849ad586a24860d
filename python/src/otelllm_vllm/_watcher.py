"""Reads vLLM's scheduler. Every assumption about vLLM's internals is here or in _ledger.

This runs between the engine's steps, so work for each member of a batch is
left to the writer's thread wherever it can be. That thread reads vLLM's own
lists, which vLLM does not change once it has returned them.
"""

import os
import time
from collections import deque
from dataclasses import replace
from typing import Any

from ._notes import Ending, Note, Plan, Sequence, Snapshot, Step
from ._writer import Writer

# Far more than any pipeline holds; bounds plans whose results never come.
_MAX_IN_FLIGHT = 256


def describe(config: Any) -> dict[str, object]:
    """Return the fields of the engine line."""
    cache, limits, parallel = config.cache_config, config.scheduler_config, config.parallel_config
    lora, spec = config.lora_config, config.speculative_config
    # Newer vLLM runs the ranks of a dense model as rank 0, and keeps the true one here.
    rank = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
    return {
        "model": config.model_config.served_model_name,
        "engine": f"{os.environ.get('OTELLLM_ENGINE_PREFIX', '')}{rank}",
        "max_model_len": config.model_config.max_model_len,
        "block_size": cache.block_size,
        "num_blocks": cache.num_gpu_blocks,
        "prefix_caching": bool(cache.enable_prefix_caching),
        "max_num_seqs": limits.max_num_seqs,
        "max_num_batched_tokens": limits.max_num_batched_tokens,
        "max_loras": lora.max_loras if lora else 0,
        "num_spec_tokens": spec.num_speculative_tokens if spec else 0,
        "cache_config": cache.metrics_info(),
    }


class Watcher:
    """Takes notes on one scheduler, and changes nothing in it."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._started = 0.0
        self._was_running = 0
        self._evicted: set[str] = set()  # preempted, and not yet back
        self._drafts: dict[str, tuple[int, int]] = {}
        # Async scheduling and pipelines plan several steps before the first one ends.
        self._in_flight: deque[tuple[Any, Plan]] = deque(maxlen=_MAX_IN_FLIGHT)
        self.writer = Writer(describe(scheduler.vllm_config))

    def added(self, request: Any) -> None:
        # More input for a streaming session reuses the id, and is not queued as itself.
        if self._scheduler.requests.get(request.request_id) is request:
            self._hand_over(_arrival(request))

    def finished(self, ids: list[str] | None, status: Any) -> None:
        self._hand_over(Ending(time.monotonic(), ids, status.name == "FINISHED_ERROR"))

    def before_schedule(self) -> None:
        self._was_running = len(self._scheduler.running)
        self._started = time.monotonic()

    def after_schedule(self, output: Any) -> None:
        scheduled, requests = output.num_scheduled_tokens, self._scheduler.requests
        preempted = list(getattr(output, "preempted_req_ids", None) or ())
        self._evicted.update(preempted)
        self._evicted -= output.finished_req_ids
        admitted = {new.req_id: new.num_computed_tokens for new in output.scheduled_new_reqs}
        for id_ in scheduled.keys() & self._evicted:
            admitted[id_] = max(0, requests[id_].num_computed_tokens - scheduled[id_])
            self._evicted.remove(id_)
        # Older vLLM does not say whom it preempted, so look, but only if someone is missing.
        if not preempted and len(self._scheduler.running) < self._was_running + len(admitted):
            preempted = [
                id_
                for id_, request in requests.items()
                if request.status.name == "PREEMPTED" and id_ not in self._evicted
            ]
            self._evicted.update(preempted)
        self._in_flight.append((output, Plan(self._started, scheduled, admitted, preempted)))

    def before_update(self, output: Any, result: Any) -> None:
        """Count accepted drafts now: the update cuts the sampled tokens at a stop."""
        self._drafts = drafts = {}
        if not output.scheduled_spec_decode_tokens:
            return
        sampled = dict(zip(result.req_ids, map(len, result.sampled_token_ids), strict=False))
        for id_, draft in output.scheduled_spec_decode_tokens.items():
            if draft and (tokens := sampled.get(id_)):
                drafts[id_] = len(draft), tokens - 1

    def after_update(self, output: Any, by_client: Any) -> None:
        end, outputs, prefix = time.monotonic(), [], None
        for batch in by_client.values():
            end = batch.timestamp  # the stamp that vLLM's own metrics use
            outputs.append(batch.outputs)
            if batch.scheduler_stats is not None:
                cache = batch.scheduler_stats.prefix_cache_stats
                prefix = cache.queries, cache.hits
        running, waiting = self._scheduler.get_request_counts()
        usage = self._scheduler.kv_cache_manager.usage
        plan = self._plan_of(output, end)
        self._hand_over(Step(end, plan, outputs, self._drafts, running, waiting, usage, prefix))

    def _plan_of(self, output: Any, end: float) -> Plan:
        while self._in_flight:
            planned, plan = self._in_flight.popleft()
            if planned is output:
                return plan
        return Plan(end, output.num_scheduled_tokens, {}, [])

    def _hand_over(self, note: Note) -> None:
        """Call this only once the scheduler's state includes what the note says."""
        if self.writer.offer(note):
            return
        sequences = [_state(r) for r in self._scheduler.requests.values() if not r.is_finished()]
        self.writer.offer(Snapshot(time.monotonic(), self.writer.discard() + 1, sequences))


def _arrival(request: Any) -> Sequence:
    now = time.monotonic()
    # The frontend stamps arrival by the wall clock, which may have been set back since.
    age = max(0.0, time.time() - request.arrival_time)
    return Sequence(
        id=request.request_id,
        arrived=now - age,
        prompt_tokens=request.num_prompt_tokens,
        max_tokens=request.max_tokens if request.sampling_params else None,
        lora=request.lora_request.lora_name if request.lora_request else None,
        trace_headers=request.trace_headers or {},
        queued=now,
    )


def _state(request: Any) -> Sequence:
    running, generated = request.status.name == "RUNNING", request.num_output_tokens
    return replace(_arrival(request), queued=None, running=running, generated=generated)
