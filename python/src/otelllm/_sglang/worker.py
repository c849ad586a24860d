"""Watches each rank: its part in a step, what holds that up, and now and then its operators."""

from time import monotonic
from typing import Any

from .._hooks import Evidence, Hooks
from .._profiler import Profiler
from .common import connect, module


def watch_worker(scheduler: Any) -> None:
    """Hook a rank. Each runs a copy of the scheduler, and so gives its batches the same numbers."""
    with Hooks("sglang", "the worker") as hooks:
        parallel = module().get_parallel()
        rank = parallel.pp_rank * parallel.tp_size + parallel.tp_rank
        connect(hooks, parallel.dp_rank, role="worker", rank=rank)
        watcher = _Watcher(scheduler, hooks, profiles=module().is_scheduler_io_rank())
        hooks.wrap(scheduler, "run_batch", watcher.ran, before=watcher.running)


class _Watcher:
    def __init__(self, scheduler: Any, hooks: Hooks, profiles: bool) -> None:
        self._scheduler, self._later = scheduler, hooks.later
        self._profiler, self._profiles = Profiler(), profiles
        self._reqs: list[Any] = []  # of the batch that is being launched
        self._grammar = Evidence("grammar", hooks)
        self._encoder = Evidence("encoder", hooks)
        self._adapter = Evidence("adapter_load", hooks)
        with self._grammar:
            self._grammar.wrap(module("sampling.grammar_mask"), "build_grammar_mask", self._masked)
            if not scheduler.spec_algorithm.is_none():
                pipeline = module("sampling.sampling_pipeline")
                self._grammar.wrap(pipeline, "build_verify_grammar_mask", self._masked)
        with self._encoder:
            self._encoder.wrap(module("managers.mm_utils"), "embed_mm_inputs", self._encoded)
        with self._adapter:
            if scheduler.enable_lora:
                manager = scheduler.tp_worker.model_runner.lora_manager
                self._adapter.wrap(manager, "load_lora_adapter", self._read)
                self._adapter.wrap(manager.memory_pool, "load_lora_weight_to_buffer", self._copied)

    def running(self, batch: Any, *_: Any, **__: Any) -> None:
        self._reqs = batch.reqs
        if batch.reqs and self._profiles:
            self._profiler.start_if_due(self._scheduler.forward_ct + 1)

    def ran(self, called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        self._reqs, now = [], monotonic()  # a request may hold images, so none is kept
        if batch.reqs:
            phases = [{"name": "forward", "t_start": called, "t_end": now}]
            work = {"type": "work", "t": now, "step": batch.forward_iter, "phases": phases}
            self._later([work | self._profiler.stop()])

    def _masked(self, called: float, mask: Any, *_: Any, **__: Any) -> None:
        if mask is not None:
            self._grammar.since(called, [req.rid for req in self._reqs if req.grammar])

    def _encoded(self, called: float, *_: Any, **__: Any) -> None:
        self._encoder.since(called, [req.rid for req in self._reqs if req.multimodal_inputs])

    def _read(self, called: float, *_: Any, **__: Any) -> None:
        self._adapter.since(called)

    def _copied(self, called: float, _result: None, uid: str | None, *_: Any, **__: Any) -> None:
        users = [req.rid for req in self._reqs if uid and req.lora_id == uid]
        self._adapter.since(called, users[:1])
