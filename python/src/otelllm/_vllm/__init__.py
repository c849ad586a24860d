"""The plugin for vLLM, which loads it in each of its processes. It watches, and decides nothing.

Whichever of vLLM's parts a process then builds gets its own watcher and its own stream, and ingest
joins the streams.
"""

import functools
import os
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from .._log import log_through
from .frontend import watch_frontend
from .identity import new_hooks
from .scheduler import watch_scheduler
from .worker import watch_worker


def register() -> None:
    """The entry point in vllm.general_plugins."""
    if os.environ.get("OTELLLM_SOCKET"):
        _hook_vllm()


@functools.cache
def _hook_vllm() -> None:
    log_through("vllm.otelllm")
    # Other schedulers extend this one, so the choice among them stays vLLM's and the user's.
    _after(["vllm.v1.core.sched.scheduler:Scheduler"], "__init__", _scheduler_built)
    _after(["vllm.v1.engine.async_llm:AsyncLLM"], "__init__", _server_built)
    _after(["vllm.v1.engine.llm_engine:LLMEngine"], "__init__", watch_frontend)
    _after(
        [
            "vllm.v1.worker.worker_base:WorkerWrapperBase",
            "vllm.worker.worker_base:WorkerWrapperBase",
        ],
        "init_device",
        watch_worker,
    )


def _after(places: list[str], method: str, watch: Callable[[Any], None]) -> None:
    """Watch each object of a class once it has run a method. Versions differ on where it is."""
    hooks = new_hooks(places[0])
    with hooks.guard():
        for place in places:
            try:
                owner = resolve_name(place)
            except (ImportError, AttributeError):
                if place == places[-1]:
                    raise
            else:
                hooks.wrap(owner, method, lambda _t, _result, part, /, *_, **__: watch(part))
                return


def _scheduler_built(scheduler: Any) -> None:
    # The otelllm-vllm wheel may still be installed, and hides our module of that name. Its mixin
    # is about to build a watcher too, and does nothing if it gets None.
    if (first_release := sys.modules.get("otelllm_vllm._watcher")) is not None:
        first_release.Watcher.__new__ = lambda *_: None
    watch_scheduler(scheduler, joined=True)


def _server_built(engine: Any) -> None:
    watch_frontend(engine, serves_http=True)
