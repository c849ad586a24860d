"""Watches SGLang's scheduler: the queue, and every batch.

This runs between the engine's steps, so it only reads what may change. Steps makes reports of that.
"""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Hooks, Later
from .._log import logger
from .._profiler import Profiler
from .._step import Step
from .._stream import send_soon
from .identity import identify, new_hooks, settings
from .roster import Ending, Roster
from .steps import Batch, Result, Steps


def watch_scheduler(scheduler: Any) -> None:
    """Hook a scheduler that is about to serve."""
    hooks = new_hooks("the scheduler")
    with hooks.guard():
        # Tensor and pipeline ranks each run a copy of the scheduler.
        if not settings().is_scheduler_io_rank():
            return
        if mode := _unknown_mode(scheduler):
            logger.warning("otelllm: with %s, requests are reported, and steps are not.", mode)
            return
        identity, limits = identify(settings().get_parallel().dp_rank), _limits(scheduler)
        hooks.engine = engine = Engine(**identity, **limits)
        roster = Roster(engine)
        steps = Steps(engine, roster, limits["draft_tokens"], blocking=scheduler.device == "cpu")
        watcher = _Watcher(scheduler, roster, steps, hooks.later)
        if (profiler := Profiler()).every:
            _profile(scheduler, profiler, Engine(**identity, role="worker", rank=0), steps, hooks)
        hooks.wrap(scheduler.grammar_manager, "process_req_with_grammar", watcher.grammar_sought)
        hooks.wrap(scheduler, "_add_request_to_queue", before=watcher.queueing)
        hooks.wrap(scheduler, "get_next_batch_to_run", watcher.scheduled)
        hooks.wrap(scheduler, "run_batch", watcher.launched, before=watcher.launching)
        hooks.wrap(scheduler, "process_batch_result", watcher.processed, before=watcher.processing)
        # The streamer has slots, so the hook goes on its class.
        hooks.wrap(type(scheduler.output_streamer), "stream_output", watcher.streamed)
        hooks.wrap(scheduler.request_retirer, "retract", watcher.retracted)
        hooks.wrap(scheduler.request_retirer, "release", watcher.released)
        hooks.wrap(scheduler.request_retirer, "abort_retracted", watcher.released)
        hooks.wrap(scheduler.pause_state, "start_window", watcher.paused)
        hooks.wrap(scheduler.pause_state, "resume", watcher.resumed)


def _unknown_mode(scheduler: Any) -> str | None:
    """Name a mode whose loop does not schedule, run and process its batches as the others do."""
    if scheduler.disaggregation_mode.name != "NULL":
        return "disaggregated prefill"
    if scheduler.dllm_config is not None:
        return "a diffusion model"
    return "MLX's overlap scheduler" if scheduler.enable_overlap_mlx else None


def _limits(scheduler: Any) -> dict[str, Any]:
    prefill, verified = scheduler.max_prefill_tokens, None
    if not scheduler.spec_algorithm.is_none():
        verified = settings().get_spec().speculative_num_draft_tokens
    return {
        "max_model_len": scheduler.model_config.context_len,
        "max_sequences": scheduler.get_max_running_requests(),
        "max_step_tokens": min(scheduler.chunked_prefill_size or prefill, prefill),
        "kv_blocks": scheduler.max_total_num_tokens // scheduler.page_size,
        "block_size": scheduler.page_size,
        "prefix_caching": not scheduler.disable_radix_cache,
        "max_adapters": settings().get_lora().max_loras_per_batch if scheduler.enable_lora else 0,
        # SGLang counts the last accepted token, which is verified with the draft.
        "draft_tokens": verified - 1 if verified else 0,
    }


def _profile(
    scheduler: Any, profiler: Profiler, worker: Engine, steps: Steps, hooks: Hooks
) -> None:
    """Profile some batches. Their steps are not built yet, so a worker's stream has the times."""
    profiled: list[Step] = []

    def start(*_: Any, **__: Any) -> None:
        if profiler.is_due(number := scheduler.forward_ct + 1):
            hooks.later((steps.profiled,))
            profiled.append(worker.start_step(number=number))
            profiler.start()

    def stop(*_: Any, **__: Any) -> None:
        if profiled:
            with profiled.pop() as step:
                profiler.stop(step)

    hooks.wrap(scheduler, "run_batch", stop, before=start)


class _Watcher:
    def __init__(self, scheduler: Any, roster: Roster, steps: Steps, later: Later) -> None:
        self._scheduler, self._roster, self._steps, self._later = scheduler, roster, steps, later
        self._schedule_began = self._streamed = 0.0
        self._short_of_kv = False
        # The requests that the result now being processed has ended.
        self._endings: list[Ending] | None = None

    def grammar_sought(self, called: float, compiling: bool, req: Any) -> None:
        if compiling:
            self._later((self._roster.queued, req, len(req.origin_input_ids), "grammar", called))

    def queueing(self, req: Any, *_: Any, **__: Any) -> None:
        # A request that is refused here still runs, as a stub of one token. The frontend reports it.
        if req.to_finish is None:
            self._later((self._roster.queued, req, len(req.origin_input_ids), None, monotonic()))

    def scheduled(self, called: float, *_: Any, **__: Any) -> None:
        self._schedule_began = called

    def launching(self, batch: Any, *_: Any, **__: Any) -> None:
        scheduler = self._scheduler
        # Admission keeps room for the tokens to come, so the cache's usage does not show this.
        # Once it has refused, it does not try again while it takes the batch for full.
        self._short_of_kv = scheduler.prefill_admission_no_token or (
            self._short_of_kv and scheduler.running_batch.batch_is_full
        )
        if batch.forward_mode.is_decode() or not batch.reqs:
            members = Batch(batch.reqs[:], [])
        else:
            chunks = zip(batch.reqs, batch.extend_lens, batch.prefix_lens, strict=False)
            members = Batch(list(batch.decoding_reqs or ()), list(chunks))
        number, began = scheduler.forward_ct + 1, self._schedule_began
        self._later((self._steps.started, number, members, began, monotonic()))
        self._later((self._roster.short_of_kv, self._short_of_kv, began))

    def launched(self, called: float, *_: Any, **__: Any) -> None:
        self._later((self._steps.launched, called, monotonic()))

    def processing(self, *_: Any, **__: Any) -> None:
        self._endings = []

    def streamed(self, called: float, *_: Any, **__: Any) -> None:
        self._streamed = called

    def processed(self, called: float, _result: None, batch: Any, result: Any) -> None:
        reqs, endings, self._endings = batch.reqs[:], self._endings or [], None
        endings += [_ending(req) for req in reqs if req.finished_reason is not None]
        tokens = [len(req.output_ids) for req in reqs]
        accepted = getattr(result, "num_correct_drafts_per_req_cpu", None)
        verified = getattr(result, "speculative_num_draft_tokens", None)
        # The step ends as its tokens leave, or the frontend could have them before that.
        end = self._streamed if self._streamed > called else monotonic()
        outcome = Result(reqs, tokens, endings, accepted, verified, self._kv_usage())
        self._later((self._steps.processed, batch.forward_iter, outcome, called, end))
        if len(endings) >= len(reqs) > 0:
            send_soon()  # SGLang may kill this process as soon as it is idle

    def retracted(self, called: float, _result: bool, req: Any, **_: Any) -> None:
        self._later((self._steps.retracted, req, called))

    def released(
        self, called: float, _result: None, req: Any, reason: Any = None, **_: Any
    ) -> None:
        if self._endings is None:
            self._later((self._roster.ended, _ending(req, reason), self._kv_usage(), called))
        else:
            self._endings.append(_ending(req, reason))

    def paused(self, called: float, _result: None) -> None:
        self._later((self._steps.paused, called))

    def resumed(self, called: float, _result: None) -> None:
        self._later((self._roster.pause, False, called))

    def _kv_usage(self) -> float:
        """Return the share that requests hold. What the radix cache could evict is free."""
        _, share = self._scheduler.pool_stats_observer.get_pool_stats().get_kv_token_stats()
        return min(max(float(share), 0.0), 1.0)


def _ending(req: Any, reason: Any = None) -> Ending:
    reason = reason or req.finished_reason
    # Speculation may run past a stop.
    tokens = len(req.output_ids) if req.finished_len is None else req.finished_len
    return Ending(req, reason.to_json() if reason else {"type": "abort"}, tokens)
