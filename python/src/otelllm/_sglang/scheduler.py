"""Watches SGLang's scheduler: the queue, and every batch.

This runs between the engine's steps, so it only reads what may change. Steps makes reports of that.
"""

from time import monotonic
from typing import Any

from .._hooks import Hooks
from .._log import logger
from .._request import Cause
from .._stream import send_soon
from .common import connect, module
from .roster import Ending, Roster
from .steps import Batch, Result, Steps
from .worker import watch_worker


def watch_scheduler(scheduler: Any) -> None:
    """Hook a scheduler that is about to serve."""
    with Hooks("sglang", "the scheduler") as hooks:
        # Tensor and pipeline ranks each run a copy of the scheduler, and one speaks for all.
        speaks = module().is_scheduler_io_rank()
        if mode := _unknown_mode(scheduler):
            if speaks:
                logger.warning("otelllm: with %s, requests are reported, and steps are not.", mode)
            return
        # First, so that a step takes in the time that the worker's profiler costs.
        watch_worker(scheduler)
        if not speaks:
            return
        limits = _limits(scheduler)
        engine = connect(hooks, module().get_parallel().dp_rank, **limits)
        roster = Roster(engine, caches=not scheduler.disable_radix_cache)
        steps = Steps(engine, roster, limits["draft_tokens"], blocking=scheduler.device == "cpu")
        watcher = _Watcher(scheduler, roster, steps, hooks)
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
    prefill, verified, parallel = scheduler.max_prefill_tokens, None, module().get_parallel()
    if not scheduler.spec_algorithm.is_none():
        verified = module().get_spec().speculative_num_draft_tokens
    return {
        "max_model_len": scheduler.model_config.context_len,
        "max_sequences": scheduler.get_max_running_requests(),
        "max_step_tokens": min(scheduler.chunked_prefill_size or prefill, prefill),
        "kv_blocks": scheduler.max_total_num_tokens // scheduler.page_size,
        "block_size": scheduler.page_size,
        "lockstep": parallel.attn_dp_size > 1,
        "pipeline_stages": parallel.pp_size,
        "max_adapters": module().get_lora().max_loras_per_batch if scheduler.enable_lora else 0,
        "draft_tokens": _drafted(verified) or 0,
    }


class _Watcher:
    def __init__(self, scheduler: Any, roster: Roster, steps: Steps, hooks: Hooks) -> None:
        self._scheduler, self._roster, self._steps = scheduler, roster, steps
        self._later = hooks.later
        self._speculates = not scheduler.spec_algorithm.is_none()
        self._schedule_began = self._streamed = 0.0
        self._limit: Cause | None = None
        # While a result is processed: the requests that it has ended and, unless
        # each gets one token, how many the members had before.
        self._endings: list[Ending] | None = None
        self._had: list[int] | None = None

    def grammar_sought(self, called: float, compiling: bool, req: Any) -> None:
        if compiling:
            self._later((self._roster.queued, req, len(req.origin_input_ids), True, called))

    def queueing(self, req: Any, *_: Any, **__: Any) -> None:
        if req.to_finish is None:
            self._later((self._roster.queued, req, len(req.origin_input_ids), False, monotonic()))
        else:
            self._later((self._roster.stubbed, req, monotonic()))

    def scheduled(self, called: float, *_: Any, **__: Any) -> None:
        self._schedule_began = called

    def launching(self, batch: Any, *_: Any, **__: Any) -> None:
        if not batch.reqs:  # it only keeps this rank in step with the others
            return
        if batch.forward_mode.is_decode():
            members = Batch(batch.reqs[:], [])
        else:
            chunks = zip(batch.reqs, batch.extend_lens, batch.prefix_lens, strict=False)
            members = Batch(list(batch.decoding_reqs or ()), list(chunks))
        number, began = self._scheduler.forward_ct + 1, self._schedule_began
        self._limit = self._find_limit(batch)
        self._later((self._steps.started, number, members, self._limit, began, monotonic()))

    def launched(self, _called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        if batch.reqs:
            self._later((self._steps.launched, monotonic()))

    def processing(self, batch: Any, result: Any) -> None:
        one_each = batch.forward_mode.is_decode() and not self._speculates
        self._endings, self._had = [], None if one_each else list(map(_tokens, batch.reqs))

    def streamed(self, called: float, *_: Any, **__: Any) -> None:
        self._streamed = called

    def processed(self, called: float, _result: None, batch: Any, result: Any) -> None:
        reqs, endings, self._endings = batch.reqs[:], self._endings or [], None
        if not reqs:
            return
        tokens = accepted = drafted = None
        if self._had is not None:
            tokens = [_tokens(req) - had for req, had in zip(reqs, self._had, strict=True)]
        if self._speculates:
            accepted = result.num_correct_drafts_per_req_cpu
            drafted = _drafted(result.speculative_num_draft_tokens)
        # The step ends as its tokens leave, or the frontend could have them before that.
        end = self._streamed if self._streamed > called else monotonic()
        outcome = Result(reqs, tokens, accepted, drafted, endings, self._kv_usage())
        self._later((self._steps.processed, batch.forward_iter, outcome, called, end))
        if len(endings) >= len(reqs):
            send_soon()  # SGLang may kill this process as soon as it is idle

    def retracted(self, called: float, _result: bool, req: Any, **_: Any) -> None:
        self._later((self._steps.retracted, req, called))

    def released(
        self, called: float, _result: None, req: Any, reason: Any = None, **_: Any
    ) -> None:
        reason = reason or req.finished_reason
        ending = Ending(req, reason.to_json() if reason else {"type": "abort"}, _tokens(req))
        if self._endings is None:
            self._later((self._roster.ended, ending, self._kv_usage(), called))
        else:
            self._endings.append(ending)

    def paused(self, called: float, _result: None) -> None:
        self._later((self._steps.paused, called))

    def resumed(self, called: float, _result: None) -> None:
        self._later((self._roster.pause, False, called))

    def _find_limit(self, batch: Any) -> Cause | None:
        """Return what has kept the queue out of a batch.

        Admission keeps room for the tokens to come, so the cache's usage does not show this.
        """
        scheduler = self._scheduler
        if not scheduler.waiting_queue:
            return None
        if scheduler.prefill_admission_no_token:
            return "kv"
        running = scheduler.running_batch
        if running.batch_is_full:  # of slots or of KV, and admission has not been tried again
            seated = len(running.reqs) + (0 if batch is running else len(batch.reqs))
            return "kv" if seated < scheduler.get_admission_cap() else "slots"
        # A request that leaves clears that flag a pass before admission is tried.
        return self._limit if batch.forward_mode.is_decode() else None

    def _kv_usage(self) -> float:
        """Return the share that requests hold. What the radix cache could evict is free."""
        _, share = self._scheduler.pool_stats_observer.get_pool_stats().get_kv_token_stats()
        return min(max(float(share), 0.0), 1.0)


def _tokens(req: Any) -> int:
    """Return the tokens put out so far. Speculation may have run past a stop."""
    return len(req.output_ids) if req.finished_len is None else int(req.finished_len)


def _drafted(verified: int | None) -> int | None:
    """Return a draft's size. SGLang counts the last accepted token, which is verified with it."""
    return verified - 1 if verified else None
