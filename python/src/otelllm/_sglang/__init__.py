"""The plugin for SGLang, which loads it in each of its processes. It watches, and decides nothing.

The tokenizer manager, each data-parallel scheduler and each rank get a stream; ingest joins them.
"""

import functools
import logging
import os
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

from .._hooks import Hooks
from .._log import logger
from .frontend import watch_frontend
from .scheduler import watch_scheduler


def register() -> None:
    """The entry point in sglang.srt.plugins."""
    if os.environ.get("OTELLLM_SOCKET"):
        _hook_sglang()


@functools.cache
def _hook_sglang() -> None:
    logger.parent = logging.getLogger("sglang.otelllm")  # for its level, handlers and format
    # By then it knows its limits. Not its event loop: a worker inside a hook counts as busy.
    _before("scheduler:Scheduler", "get_init_info", watch_scheduler)
    # The dispatcher keeps the methods that it finds, so they must be hooked first.
    _before("tokenizer_manager:TokenizerManager", "init_request_dispatcher", watch_frontend)


def _before(manager: str, method: str, watch: Callable[[Any], None]) -> None:
    with Hooks("sglang", manager) as hooks:
        hooks.wrap(resolve_name(f"sglang.srt.managers.{manager}"), method, before=watch)
