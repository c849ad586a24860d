"""Watches vLLM's scheduler alone, for `vllm serve MODEL --scheduler-cls otelllm_vllm.Scheduler`.

`otelllm run` needs no such flag, and watches all of vLLM. With both, a request counts once.

This is one file, and not a package, so that it shares no path with the otelllm-vllm wheel:
uninstalling that would delete it.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from otelllm._log import log_through
from otelllm._vllm.identity import new_hooks
from otelllm._vllm.scheduler import watch_scheduler

if TYPE_CHECKING:
    from vllm.v1.core.sched.scheduler import Scheduler as _Base
else:
    _Base = object

__all__ = ["Scheduler", "TelemetryMixin"]

log_through("vllm.otelllm")


class TelemetryMixin(_Base):  # type: ignore[misc]  # vLLM's types are not installed
    """Reports what the scheduler after it in the list of bases does.

        class Watched(TelemetryMixin, MyScheduler): ...

    Arguments, results and exceptions pass through unchanged. A fault of the
    mixin's own turns telemetry off, with one warning.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        watch_scheduler(self, joined=False)


class Scheduler:
    """Builds the scheduler that vLLM would have chosen, with TelemetryMixin added.

    A plain subclass would fix that choice, and so turn async scheduling on or off.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        config = args[0] if args else kwargs["vllm_config"]
        if not hasattr(config, "scheduler_config"):
            new_hooks("the scheduler").fail("vLLM is running its V0 engine")
            return resolve_name("vllm.core.scheduler:Scheduler")(*args, **kwargs)
        base = resolve_name(_default_scheduler(config))
        return type(base.__name__, (TelemetryMixin, base), {})(*args, **kwargs)


def _default_scheduler(config: Any) -> str:
    is_async = getattr(config.scheduler_config, "async_scheduling", False)
    if getattr(config, "diffusion_config", None) is not None:
        name = "DiffusionAsyncScheduler" if is_async else "DiffusionScheduler"
        return f"vllm.v1.core.sched.diffusion_scheduler:{name}"
    if is_async:
        return "vllm.v1.core.sched.async_scheduler:AsyncScheduler"
    return "vllm.v1.core.sched.scheduler:Scheduler"
