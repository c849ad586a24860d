"""Watches SGLang's scheduler: the queue, and every batch."""

from typing import Any

from .._hooks import Hooks
from .._log import logger
from .common import connect, module
from .steps import Steps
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
        engine = connect(hooks, scheduler, module().get_parallel().dp_rank, **limits)
        steps = Steps(scheduler, engine, limits["draft_tokens"])
        queue, retirer = steps.queue, scheduler.request_retirer
        hooks.wrap(scheduler.grammar_manager, "process_req_with_grammar", queue.grammar_sought)
        hooks.wrap(scheduler, "_add_request_to_queue", before=queue.adding)
        hooks.wrap(scheduler, "get_next_batch_to_run", steps.scheduled)
        hooks.wrap(scheduler, "run_batch", steps.launched, before=steps.launching)
        hooks.wrap(scheduler, "process_batch_result", steps.processed, before=steps.processing)
        # The streamer has slots, so the hook goes on its class.
        hooks.wrap(type(scheduler.output_streamer), "stream_output", steps.streamed)
        hooks.wrap(retirer, "retract", steps.retracted)
        hooks.wrap(retirer, "release", steps.released)
        hooks.wrap(retirer, "abort_retracted", steps.released)
        hooks.wrap(scheduler.pause_state, "start_window", steps.paused)
        hooks.wrap(scheduler.pause_state, "resume", lambda at, _: queue.pause(False, at))


def _unknown_mode(scheduler: Any) -> str | None:
    """Name a mode whose loop does not schedule, run and process its batches as the others do."""
    if scheduler.disaggregation_mode.name != "NULL":
        return "disaggregated prefill"
    if scheduler.dllm_config is not None:
        return "a diffusion model"
    return "MLX's overlap scheduler" if scheduler.enable_overlap_mlx else None


def _limits(scheduler: Any) -> dict[str, Any]:
    prefill, drafted, parallel = scheduler.max_prefill_tokens, 0, module().get_parallel()
    if not scheduler.spec_algorithm.is_none():
        # SGLang counts the last accepted token, which is verified with the draft.
        drafted = (module().get_spec().speculative_num_draft_tokens or 1) - 1
    return {
        "max_model_len": scheduler.model_config.context_len,
        "max_sequences": scheduler.get_max_running_requests(),
        "max_step_tokens": min(scheduler.chunked_prefill_size or prefill, prefill),
        "kv_blocks": scheduler.max_total_num_tokens // scheduler.page_size,
        "block_size": scheduler.page_size,
        "lockstep": parallel.attn_dp_size > 1,
        "pipeline_stages": parallel.pp_size,
        "max_adapters": module().get_lora().max_loras_per_batch if scheduler.enable_lora else 0,
        "draft_tokens": drafted,
    }
