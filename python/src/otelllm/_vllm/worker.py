"""Watches a worker of vLLM: its phases in each step, and now and then its operators."""

import time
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
        hooks.engine = engine = Engine(**identify(wrapper.vllm_config), role="worker", rank=rank)
        watcher = _Watcher(engine, hooks, profiles=rank == 0)
        hooks.wrap(worker, "execute_model", watcher.executed, before=watcher.begin)
        # Older vLLM samples in execute_model.
        if hasattr(worker, "sample_tokens"):
            hooks.wrap(worker, "sample_tokens", watcher.sampled)


class _Watcher:
    def __init__(self, engine: Engine, hooks: Hooks, *, profiles: bool) -> None:
        self._engine, self._hooks, self._profiles = engine, hooks, profiles
        self._profiler = Profiler()
        self._awaited_classes: set[type] = set()
        self._number: int | None = None
        self._step: Step | None = None

    def begin(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        self._end(None)  # a step that was never sampled
        self._number = number = getattr(scheduler_output, "otelllm_step", None)
        if number is not None:
            self._step = self._engine.start_step(number=number)
            if self._profiles and self._profiler.is_due(number):
                self._profiler.start()

    def executed(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if self._step:
            self._step.add_phase("forward", called, time.monotonic())
            if output is not None:
                self._end(output)

    def sampled(self, called: float, output: Any, *_: Any, **__: Any) -> None:
        if self._step:
            self._step.add_phase("sample", called, time.monotonic())
            self._end(output)

    def _end(self, output: Any) -> None:
        step, self._step = self._step, None
        if step is None:
            return
        self._profiler.stop(step)
        step.end()
        # The device may still be running the step. One rank then waits for it, maybe on
        # another thread. A hook on the output itself would keep its tensors alive in a cycle.
        if hasattr(output, "get_output"):
            output.otelllm_step = self._number
            if type(output) not in self._awaited_classes:
                self._awaited_classes.add(type(output))
                self._hooks.wrap(type(output), "get_output", self._awaited)

    def _awaited(self, called: float, _result: Any, output: Any) -> None:
        if (number := vars(output).pop("otelllm_step", None)) is not None:
            step = self._engine.start_step(number=number, at=called)
            step.add_phase("device_wait", called, time.monotonic())
            step.end()
