"""Watches a worker of vLLM: its phases in each step, what holds them up, and its operators."""

import contextlib
import importlib
from collections.abc import Collection
from time import monotonic
from typing import Any

from .._hooks import Evidence, Hooks
from .._lines import evidence
from .._log import logger
from .._profiler import Profiler
from .._roster import Roster
from .cluster import connect, is_copy


def watch_worker(wrapper: Any) -> None:
    """Hook the worker in a WorkerWrapperBase."""
    with Hooks("vllm", "the worker") as hooks:
        worker, rank = wrapper.worker, getattr(wrapper, "global_rank", wrapper.rpc_rank)
        if type(worker).__module__.startswith("vllm.worker."):
            raise NotImplementedError("vLLM is running its V0 engine")
        config = wrapper.vllm_config
        if is_copy(config.parallel_config):
            return
        if getattr(config.parallel_config, "node_rank_within_dp", 0):
            logger.warning("otelllm: rank %d is not watched: its scheduler is elsewhere.", rank)
            return
        engine = connect(hooks, worker, config, role="worker", rank=rank)
        # Older vLLM launches, waits and samples in one call, which tells no rank from another.
        samples_apart = hasattr(worker, "sample_tokens")
        if rank and not samples_apart and config.device_config.device_type != "cpu":
            return
        watcher = _Watcher(hooks, engine._stream.roster, profiles=rank == 0)
        if config.lora_config:
            hooks.wrap(worker, "load_model", lambda *_, **__: watcher.loaded(worker))
        before = watcher.executing if config.lora_config or watcher.profiler else None
        plan = ("scheduler_output",)
        hooks.wrap(worker, "execute_model", watcher.executed, before=before, hot=plan)
        if samples_apart:
            hooks.wrap(worker, "sample_tokens", watcher.sampled, hot=())
        # With this, newer vLLM warns of a kernel that compiles while it serves.
        with Evidence("compile", hooks) as compiles, contextlib.suppress(ModuleNotFoundError):
            monitor = importlib.import_module("vllm.utils.jit_monitor")
            compiles.wrap(monitor, "_handle_jit_event", before=watcher.compiled)


class _Watcher:
    """Hooks on classes and modules keep this for ever, so it must not keep the worker's model."""

    def __init__(self, hooks: Hooks, roster: Roster, profiles: bool) -> None:
        self._hooks, profiler = hooks, Profiler()
        self._later, self._phase = hooks.later, roster.phase
        self.profiler = profiler if profiles and profiler.every else None
        self._awaited_classes: set[type] = set()
        self._step: int | None = None  # that is being launched
        self._admitted: Collection[Any] = ()  # by it; only they can bring a new adapter
        self._kernel: str | None = None  # that was compiled last
        self._compiled_at = 0.0

    def loaded(self, worker: Any) -> None:
        """Time the reading of LoRA adapters and their copying, once there is a manager of them."""

        def users(_loaded: bool, lora_request: Any) -> list[str]:
            return [new.req_id for new in self._admitted if new.lora_request == lora_request][:1]

        with Evidence("adapter_load", self._hooks) as adapters:
            adapters.time(worker.model_runner.lora_manager, "add_adapter", users)

    def compiled(self, *, backend: str, fn_name: str, **_: Any) -> None:
        if backend != "Triton":  # every Engine times Triton's
            self._kernel, self._compiled_at = f"{fn_name} ({backend})", monotonic()

    def executing(self, scheduler_output: Any, *_: Any, **__: Any) -> None:
        self._admitted = scheduler_output.scheduled_new_reqs
        if self.profiler:
            self.profiler.stop(self._later)  # if the last step was never sampled
            if number := getattr(scheduler_output, "otelllm_step", None):
                self.profiler.start_if_due(number)

    def executed(self, called: float, output: Any, args: Any) -> None:
        self._step, self._admitted = getattr(args[0], "otelllm_step", None), ()
        self.sampled(called, output, args, "forward")

    def sampled(self, called: float, output: Any, _args: Any, phase: str = "sample") -> None:
        step = self._step
        if not step:
            return
        if self._compiled_at > called:  # the monitor does not time it, so it gets the whole call
            self._later(evidence("compile", called, monotonic(), where=self._kernel))
        self._later((self._phase, step, phase, called, monotonic()))
        if self.profiler and (output is not None or phase == "sample"):
            self.profiler.stop(self._later)
        # The device may still be running the step. One rank then waits for it, maybe on
        # another thread. A hook on the output itself would keep its tensors alive in a cycle.
        if output is not None and hasattr(output, "get_output"):
            output.otelllm_step = step
            if type(output) not in self._awaited_classes:
                self._awaited_classes.add(type(output))
                self._hooks.wrap(type(output), "get_output", self._awaited, hot=("self",))

    def _awaited(self, called: float, _result: Any, args: Any) -> None:
        if step := getattr(args[0], "otelllm_step", None):
            args[0].otelllm_step = None
            self._later((self._phase, step, "device_wait", called, monotonic()))
