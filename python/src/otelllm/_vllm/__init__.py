"""The plugin for vLLM, which loads it in each of its processes. It watches, and decides nothing.

Whichever of vLLM's parts a process then builds gets its own watcher and its own stream, and ingest
joins the streams.
"""

import functools
import logging
import os
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from .._hooks import Hooks
from .._log import logger
from .cluster import pass_on_variables
from .frontend import watch_frontend
from .scheduler import watch_scheduler
from .worker import watch_worker


def register() -> None:
    """The entry point in vllm.general_plugins."""
    if os.environ.get("OTELLLM_SOCKET"):
        _hook_vllm()


@functools.cache
def _hook_vllm() -> None:
    logger.parent = logging.getLogger("vllm.otelllm")  # for its level, handlers and format
    # Other schedulers extend this one, so the choice among them stays vLLM's and the user's.
    _after("core.sched.scheduler:Scheduler", "__init__", watch_scheduler)
    _after("engine.async_llm:AsyncLLM", "__init__", functools.partial(watch_frontend, http=True))
    _after("engine.llm_engine:LLMEngine", "__init__", watch_frontend)
    _after("worker.worker_base:WorkerWrapperBase", "init_device", watch_worker)
    with Hooks("vllm", "Ray's actors") as hooks:
        hooks.wrap(resolve_name("vllm.v1.engine.utils:"), "get_env_vars_to_copy", pass_on_variables)


def _after(place: str, method: str, watch: Callable[[Any], None]) -> None:
    """Watch each object of a class once it has run a method."""
    with Hooks("vllm", place) as hooks:
        try:
            owner = resolve_name(f"vllm.v1.{place}")
        except AttributeError:  # older vLLM has the worker's wrapper outside V1
            owner = resolve_name(f"vllm.{place}")
        hooks.wrap(owner, method, lambda _called, _result, part, /, *_, **__: watch(part))
