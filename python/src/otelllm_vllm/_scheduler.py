"""The class to name in --scheduler-cls."""

from pkgutil import resolve_name
from typing import Any

from ._log import warn_off
from ._mixin import TelemetryMixin


class Scheduler:
    """Builds the scheduler that vLLM would have chosen, with TelemetryMixin added.

    A plain subclass would fix that choice, and so turn async scheduling on or off.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        config = args[0] if args else kwargs["vllm_config"]
        if not hasattr(config, "scheduler_config"):
            warn_off("vLLM is running its V0 engine")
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
