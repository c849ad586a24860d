"""Watches each rank: its part in a step, what holds that up, and now and then its operators."""

from time import monotonic
from typing import Any

from .._hooks import Evidence, Hooks
from .._profiler import Profiler
from .common import connect, module


def watch_worker(scheduler: Any) -> None:
    """Hook a rank. Each runs a copy of the scheduler, and so gives its batches the same numbers."""
    reqs: list[Any] = []  # of the batch that is being launched

    def running(batch: Any, *_: Any, **__: Any) -> None:
        nonlocal reqs
        reqs = batch.reqs
        if reqs and profiles:
            profiler.start_if_due(scheduler.forward_ct + 1)

    def ran(called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        nonlocal reqs
        reqs = []  # a request may hold images, so none is kept
        if batch.reqs:
            hooks.later((roster.phase, batch.forward_iter, "forward", called, monotonic()))
            profiler.stop(hooks.later)

    def masked(mask: Any, *_: Any, **__: Any) -> list[str] | None:
        return None if mask is None else [req.rid for req in reqs if req.grammar]

    def encoded(*_: Any, **__: Any) -> list[str]:
        return [req.rid for req in reqs if req.multimodal_inputs]

    def copied(_result: None, uid: str | None, *_: Any, **__: Any) -> list[str]:
        return [req.rid for req in reqs if uid and req.lora_id == uid][:1]

    with Hooks("sglang", "the worker") as hooks:
        parallel = module().get_parallel()
        rank = parallel.pp_rank * parallel.tp_size + parallel.tp_rank
        engine = connect(hooks, scheduler, parallel.dp_rank, role="worker", rank=rank)
        roster, profiler, profiles = (
            engine._stream.roster,
            Profiler(),
            module().is_scheduler_io_rank(),
        )
        hooks.wrap(scheduler, "run_batch", ran, before=running)
        with Evidence("grammar", hooks) as grammar:
            grammar.time(module("sampling.grammar_mask"), "build_grammar_mask", masked)
            if not scheduler.spec_algorithm.is_none():
                pipeline = module("sampling.sampling_pipeline")
                grammar.time(pipeline, "build_verify_grammar_mask", masked)
        with Evidence("encoder", hooks) as encoder:
            encoder.time(module("managers.mm_utils"), "embed_mm_inputs", encoded)
        with Evidence("adapter_load", hooks) as adapters:
            if scheduler.enable_lora:
                manager = scheduler.tp_worker.model_runner.lora_manager
                adapters.time(manager, "load_lora_adapter", lambda *_, **__: ())
                adapters.time(manager.memory_pool, "load_lora_weight_to_buffer", copied)
