"""Watches each rank's part in a step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Later
from .._profiler import Profiler
from .._step import Step
from .identity import identify, new_hooks, settings


def watch_worker(scheduler: Any) -> None:
    """Hook a rank. Each runs a copy of the scheduler, and so gives its batches the same numbers."""
    hooks = new_hooks("the worker")
    with hooks.guard():
        parallel = settings().get_parallel()
        rank = parallel.pp_rank * parallel.tp_size + parallel.tp_rank
        hooks.engine = engine = Engine(**identify(parallel.dp_rank), role="worker", rank=rank)
        watcher = _Watcher(scheduler, engine, hooks.later)
        profiles = watcher.profiler.every and settings().is_scheduler_io_rank()
        hooks.wrap(
            scheduler, "run_batch", watcher.ran, before=watcher.profile if profiles else None
        )


class _Watcher:
    def __init__(self, scheduler: Any, engine: Engine, later: Later) -> None:
        self.profiler = Profiler()
        self._scheduler, self._engine, self._later = scheduler, engine, later
        self._profiled: Step | None = None

    def profile(self, batch: Any, *_: Any, **__: Any) -> None:
        if batch.reqs and self.profiler.is_due(number := self._scheduler.forward_ct + 1):
            self._profiled = self._engine.start_step(number=number)
            self.profiler.start()

    def ran(self, called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        if batch.reqs:
            self._later((self._report, batch.forward_iter, called, monotonic()))
        if step := self._profiled:
            self._profiled = None
            self.profiler.stop(step)
            step.end()

    def _report(self, number: int, start: float, end: float) -> None:
        step = self._engine.start_step(number=number, at=start)
        step.add_phase("forward", start, end)
        step.end(at=end)
