"""Watches a worker of vLLM: its phases in each step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Hooks
from .._profiler import Profiler
from .._step import Step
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
        watcher = _Watcher(engine, hooks)
        profile = watcher.profile if rank == 0 and watcher.profiler.every else None
        hooks.wrap(worker, "execute_model", watcher.executed, before=profile)
        # Older vLLM samples in execute_model.
        if hasattr(worker, "sample_tokens"):
            hooks.wrap(worker, "sample_tokens", watcher.sampled)


class _Watcher:
    def __init__(self, engine: Engine, hooks: Hooks) -> None:
        self.profiler = Profiler()
        self._engine, self._hooks = engine, hooks
        self._awaited_classes: set[type] = set()
        self._number: int | None = None
        self._profiled: Step | None = None

    def profile(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        self._stop_profiling()  # of a step that was never sampled
        number = getattr(scheduler_output, "otelllm_step", None)
        if number and self.profiler.is_due(number):
            self._profiled = self._engine.start_step(number=number)
            self.profiler.start()

    def executed(
        self, called: float, output: Any, scheduler_output: Any, *_: Any, **__: Any
    ) -> None:
        self._number = number = getattr(scheduler_output, "otelllm_step", None)
        if number:
            self._hooks.later((self._report, number, "forward", called, monotonic()))
            if output is not None and (self._profiled or hasattr(output, "get_output")):
                self._launched(output)

    def sampled(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if self._number:
            self._hooks.later((self._report, self._number, "sample", called, monotonic()))
            self._launched(output)

    def _launched(self, output: Any) -> None:
        if self._profiled:
            self._stop_profiling()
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
            self._hooks.later((self._report, number, "device_wait", called, monotonic()))

    def _stop_profiling(self) -> None:
        if step := self._profiled:
            self._profiled = None
            self.profiler.stop(step)
            step.end()

    def _report(self, number: int, phase: str, start: float, end: float) -> None:
        step = self._engine.start_step(number=number, at=start)
        step.add_phase(phase, start, end)
        step.end(at=end)
