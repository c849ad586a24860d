"""Watches a worker of vLLM: its phases in each step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Hooks
from .._log import logger
from .._rank import Rank
from .cluster import is_copy, is_far_from_scheduler
from .evidence import AdapterLoads, Compiles
from .identity import identify, new_hooks


def watch_worker(wrapper: Any) -> None:
    """Hook the worker in a WorkerWrapperBase."""
    hooks = new_hooks("the worker")
    with hooks.guard():
        worker, rank = wrapper.worker, getattr(wrapper, "global_rank", wrapper.rpc_rank)
        if type(worker).__module__.startswith("vllm.worker."):
            hooks.fail("vLLM is running its V0 engine")
            return
        config = wrapper.vllm_config
        if is_copy(config.parallel_config):
            return
        if is_far_from_scheduler(config.parallel_config):
            logger.warning("otelllm: rank %d is not watched: its scheduler is elsewhere.", rank)
            return
        hooks.engine = engine = Engine(**identify(config), role="worker", rank=rank)
        hooks.close_with(worker)
        # Older vLLM launches, waits and samples in one call, which tells no rank from another.
        samples_apart = hasattr(worker, "sample_tokens")
        if rank and not samples_apart and config.device_config.device_type != "cpu":
            return
        adapters = AdapterLoads(worker, hooks)
        watcher = _Watcher(Rank(engine, profiles=rank == 0), adapters, Compiles(hooks), hooks)
        if config.lora_config:
            hooks.wrap(worker, "load_model", adapters.watch)
        hooks.wrap(worker, "execute_model", watcher.executed, before=watcher.executing)
        if samples_apart:
            hooks.wrap(worker, "sample_tokens", watcher.sampled)


class _Watcher:
    def __init__(
        self, rank: Rank, adapters: AdapterLoads, compiles: Compiles, hooks: Hooks
    ) -> None:
        self._rank, self._adapters, self._compiles, self._hooks = rank, adapters, compiles, hooks
        self._awaited_classes: set[type] = set()
        self._number: int | None = None

    def executing(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        self._number = getattr(scheduler_output, "otelllm_step", None)
        self._adapters.admitted = scheduler_output.scheduled_new_reqs
        self._compiles.kernel = None  # one from outside any step
        self._rank.stop_profiling()  # of a step that was never sampled
        if self._number:
            self._rank.profile_if_due(self._number)

    def executed(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        self._adapters.admitted = ()
        if self._number:
            self._report("forward", called)
            if output is not None:
                self._launched(output)

    def sampled(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if self._number:
            self._report("sample", called)
            self._launched(output)

    def _report(self, phase: str, called: float) -> None:
        self._hooks.later((self._rank.report, self._number, phase, called, monotonic()))
        if self._compiles.kernel:
            self._compiles.report(called)

    def _launched(self, output: Any) -> None:
        self._rank.stop_profiling()
        # The device may still be running the step. One rank then waits for it, maybe on
        # another thread. A hook on the output itself would keep its tensors alive in a cycle.
        if hasattr(output, "get_output"):
            output.otelllm_step = self._number
            if type(output) not in self._awaited_classes:
                self._awaited_classes.add(type(output))
                self._hooks.wrap(type(output), "get_output", self._awaited)

    def _awaited(self, called: float, _result: Any, output: Any) -> None:
        if number := getattr(output, "otelllm_step", None):
            output.otelllm_step = None
            self._hooks.later((self._rank.report, number, "device_wait", called, monotonic()))
