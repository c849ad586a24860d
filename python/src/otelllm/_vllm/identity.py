"""How each part of a vLLM says which engine it belongs to."""

import sys
from typing import Any

from .._hooks import Hooks
from .._identity import identify_part


def identify(config: Any, *, joined: bool = True) -> dict[str, Any]:
    """Return the arguments of Engine that all parts give."""
    model, parallel = config.model_config.served_model_name, config.parallel_config
    # Newer vLLM runs the ranks of a dense model as rank 0, and keeps the true one here.
    rank = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
    return identify_part("vllm", model, rank) | ({} if joined else {"group": None})


def new_hooks(part: str) -> Hooks:
    version = getattr(sys.modules.get("vllm"), "__version__", "of unknown version")
    return Hooks(
        part, f"This is vLLM {version}; the plugin knows the V1 engine of vLLM 0.10.2 to 0.35."
    )
