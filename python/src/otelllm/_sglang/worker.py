"""Watches each rank's part in a step, and now and then its operators."""

from time import monotonic
from typing import Any

from .._engine import Engine
from .._hooks import Later
from .._rank import Rank
from .evidence import Delays
from .identity import identify, new_hooks, settings


def watch_worker(scheduler: Any) -> None:
    """Hook a rank. Each runs a copy of the scheduler, and so gives its batches the same numbers."""
    hooks = new_hooks("the worker")
    with hooks.guard():
        parallel = settings().get_parallel()
        rank = parallel.pp_rank * parallel.tp_size + parallel.tp_rank
        hooks.engine = engine = Engine(**identify(parallel.dp_rank), role="worker", rank=rank)
        reports = Rank(engine, profiles=settings().is_scheduler_io_rank())
        watcher = _Watcher(scheduler, reports, Delays(scheduler, hooks), hooks.later)
        hooks.wrap(scheduler, "run_batch", watcher.ran, before=watcher.running)


class _Watcher:
    def __init__(self, scheduler: Any, rank: Rank, delays: Delays, later: Later) -> None:
        self._scheduler, self._rank, self._delays, self._later = scheduler, rank, delays, later

    def running(self, batch: Any, *_: Any, **__: Any) -> None:
        self._delays.reqs = batch.reqs
        if batch.reqs:
            self._rank.profile_if_due(self._scheduler.forward_ct + 1)

    def ran(self, called: float, _result: Any, batch: Any, *_: Any, **__: Any) -> None:
        if batch.reqs:
            self._later((self._rank.report, batch.forward_iter, "forward", called, monotonic()))
        self._rank.stop_profiling()
