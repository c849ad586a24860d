"""How each part of a vLLM says which engine it belongs to."""

import sys
from typing import Any

from .._hooks import Hooks
from .._identity import identify_part
from .cluster import data_parallel_rank


def identify(config: Any) -> dict[str, Any]:
    """Return the arguments of Engine that all parts give."""
    rank = data_parallel_rank(config.parallel_config)
    return identify_part("vllm", config.model_config.served_model_name, rank)


def new_hooks(part: str) -> Hooks:
    version = getattr(sys.modules.get("vllm"), "__version__", "of unknown version")
    return Hooks(
        part, f"This is vLLM {version}; the plugin knows the V1 engine of vLLM 0.10.2 to 0.36."
    )
