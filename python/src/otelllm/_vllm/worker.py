"""Watches a worker of vLLM: its phases in each step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Hooks
from .._rank import Rank
from .identity import identify, new_hooks


def watch_worker(wrapper: Any) -> None:
    """Hook the worker in a WorkerWrapperBase."""
    hooks = new_hooks("the worker")
    with hooks.guard():
        worker, rank = wrapper.worker, getattr(wrapper, "global_rank", wrapper.rpc_rank)
        if type(worker).__module__.startswith("vllm.worker."):
            hooks.fail("vLLM is running its V0 engine")
            return
        hooks.engine = engine = Engine(**identify(wrapper.vllm_config), role="worker", rank=rank)
        hooks.close_with(worker)
        watcher = _Watcher(Rank(engine), hooks)
        profile = watcher.profile if rank == 0 and watcher.rank.profiler.every else None
        hooks.wrap(worker, "execute_model", watcher.executed, before=profile)
        # Older vLLM samples in execute_model.
        if hasattr(worker, "sample_tokens"):
            hooks.wrap(worker, "sample_tokens", watcher.sampled)


class _Watcher:
    def __init__(self, rank: Rank, hooks: Hooks) -> None:
        self.rank, self._hooks = rank, hooks
        self._awaited_classes: set[type] = set()
        self._number: int | None = None

    def profile(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        self.rank.stop_profiling()  # of a step that was never sampled
        if number := getattr(scheduler_output, "otelllm_step", None):
            self.rank.profile_if_due(number)

    def executed(
        self, called: float, output: Any, scheduler_output: Any, *_: Any, **__: Any
    ) -> None:
        self._number = number = getattr(scheduler_output, "otelllm_step", None)
        if number:
            self._hooks.later((self.rank.report, number, "forward", called, monotonic()))
            if output is not None and (self.rank.profiled or hasattr(output, "get_output")):
                self._launched(output)

    def sampled(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if self._number:
            self._hooks.later((self.rank.report, self._number, "sample", called, monotonic()))
            self._launched(output)

    def _launched(self, output: Any) -> None:
        self.rank.stop_profiling()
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
            self._hooks.later((self.rank.report, number, "device_wait", called, monotonic()))
