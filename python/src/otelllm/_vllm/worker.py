"""Watches a worker of vLLM: its phases in each step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._hooks import Hooks
from .._log import logger
from .._profiler import Profiler
from .._roster import Line
from .cluster import connect, is_copy
from .evidence import AdapterLoads, Compiles


def watch_worker(wrapper: Any) -> None:
    """Hook the worker in a WorkerWrapperBase."""
    with Hooks("vllm", "the worker") as hooks:
        worker, rank = wrapper.worker, getattr(wrapper, "global_rank", wrapper.rpc_rank)
        if type(worker).__module__.startswith("vllm.worker."):
            hooks.fail("vLLM is running its V0 engine")
            return
        config = wrapper.vllm_config
        if is_copy(config.parallel_config):
            return
        if getattr(config.parallel_config, "node_rank_within_dp", 0):
            logger.warning("otelllm: rank %d is not watched: its scheduler is elsewhere.", rank)
            return
        connect(hooks, config, role="worker", rank=rank)
        hooks.close_with(worker)
        # Older vLLM launches, waits and samples in one call, which tells no rank from another.
        samples_apart = hasattr(worker, "sample_tokens")
        if rank and not samples_apart and config.device_config.device_type != "cpu":
            return
        adapters = AdapterLoads(worker, hooks)
        watcher = _Watcher(hooks, adapters, profiles=rank == 0)
        if config.lora_config:
            hooks.wrap(worker, "load_model", adapters.watch)
        hooks.wrap(worker, "execute_model", watcher.executed, before=watcher.executing)
        if samples_apart:
            hooks.wrap(worker, "sample_tokens", watcher.sampled)


class _Watcher:
    def __init__(self, hooks: Hooks, adapters: AdapterLoads, profiles: bool) -> None:
        self._hooks, self._adapters, self._compiles = hooks, adapters, Compiles(hooks)
        self._profiler = Profiler()
        self._profiles = profiles and self._profiler.every > 0
        self._awaited_classes: set[type] = set()
        self._work: Line | None = None  # of the step that is being launched

    def executing(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        if self._work:  # it was never sampled
            self._launched(self._work, None)
        self._adapters.admitted = scheduler_output.scheduled_new_reqs
        self._compiles.kernel = None  # one from outside any step
        if number := getattr(scheduler_output, "otelllm_step", None):
            self._work = {"type": "work", "t": monotonic(), "step": number, "phases": []}
            if self._profiles:
                self._profiler.start_if_due(number)

    def executed(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        self._adapters.admitted = ()
        if work := self._work:
            self._phase(work, "forward", called)
            if output is not None:
                self._launched(work, output)

    def sampled(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if work := self._work:
            self._phase(work, "sample", called)
            self._launched(work, output)

    def _phase(self, work: Line, name: str, called: float) -> None:
        work["t"] = now = monotonic()
        work["phases"].append({"name": name, "t_start": called, "t_end": now})
        if self._compiles.kernel:
            self._compiles.report(called)

    def _launched(self, work: Line, output: Any) -> None:
        self._work = None
        self._hooks.later([work | self._profiler.stop() if self._profiles else work])
        # The device may still be running the step. One rank then waits for it, maybe on
        # another thread. A hook on the output itself would keep its tensors alive in a cycle.
        if hasattr(output, "get_output"):
            output.otelllm_step = work["step"]
            if type(output) not in self._awaited_classes:
                self._awaited_classes.add(type(output))
                self._hooks.wrap(type(output), "get_output", self._awaited)

    def _awaited(self, called: float, _result: Any, output: Any) -> None:
        if number := getattr(output, "otelllm_step", None):
            output.otelllm_step, now = None, monotonic()
            phases = [{"name": "device_wait", "t_start": called, "t_end": now}]
            self._hooks.later([{"type": "work", "t": now, "step": number, "phases": phases}])
