"""How the processes of one server say which engine they belong to."""

import os
from typing import Any


def identify_part(provider: str, model: str, dp_rank: int) -> dict[str, Any]:
    """Return the arguments of Engine that a plugin's frontend, scheduler and workers all give."""
    prefix = os.environ.get("OTELLLM_ENGINE_PREFIX", "")
    return {
        "model": model,
        "name": f"{prefix}{dp_rank}",
        "provider": provider,
        # Not an id of the server's own, which may differ among its processes.
        "group": f"{provider}/{prefix}{model}",
    }
