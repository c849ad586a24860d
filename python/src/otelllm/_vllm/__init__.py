"""The plugin for vLLM, which loads it in each of its processes. It watches, and decides nothing.

Whichever of vLLM's parts a process then builds gets its own watcher and its own stream, and ingest
joins the streams.
"""

import functools
import os
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from .._log import log_through
from .cluster import pass_on_variables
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
    _after(["vllm.v1.core.sched.scheduler:Scheduler"], "__init__", watch_scheduler)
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
    hooks = new_hooks("Ray's actors")
    with hooks.guard():
        hooks.wrap(resolve_name("vllm.v1.engine.utils:"), "get_env_vars_to_copy", pass_on_variables)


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


def _server_built(engine: Any) -> None:
    watch_frontend(engine, serves_http=True)
