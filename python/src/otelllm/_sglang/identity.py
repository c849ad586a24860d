"""How each part of an SGLang says which engine it belongs to."""

import importlib
import sys
from typing import Any

from .._hooks import Hooks
from .._identity import identify_part


def settings() -> Any:
    """Return the module that has SGLang's resolved arguments, and this process's ranks."""
    return importlib.import_module("sglang.srt.runtime_context")


def identify(dp_rank: int | None = None) -> dict[str, Any]:
    """Return the arguments of Engine that all parts give."""
    return identify_part("sglang", settings().get_serving().served_model_name, dp_rank or 0)


def new_hooks(part: str) -> Hooks:
    version = getattr(sys.modules.get("sglang"), "__version__", "of unknown version")
    return Hooks(part, f"This is SGLang {version}; the plugin knows 1.0.1.")
