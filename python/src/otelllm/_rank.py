"""What a worker of any engine says of the scheduler's steps."""

from ._engine import Engine
from ._profiler import Profiler
from ._step import Step


class Rank:
    """Reports one worker's phases and operators, under the scheduler's numbers for its steps."""

    def __init__(self, engine: Engine, *, profiles: bool) -> None:
        self._engine = engine
        self._profiler = Profiler() if profiles else None
        self._profiled: Step | None = None  # the step that the profiler is running for

    def profile_if_due(self, number: int) -> None:
        if self._profiler and self._profiler.is_due(number):
            self._profiled = self._engine.start_step(number=number)
            self._profiler.start()

    def stop_profiling(self) -> None:
        if self._profiled and self._profiler:
            step, self._profiled = self._profiled, None
            self._profiler.stop(step)
            step.end()

    def report(self, number: int, phase: str, start: float, end: float) -> None:
        """Record one phase, as a Step with only that phase would, at less cost."""
        phases = [{"name": phase, "t_start": start, "t_end": end}]
        self._engine._send({"number": number, "t_end": end, "phases": phases})
