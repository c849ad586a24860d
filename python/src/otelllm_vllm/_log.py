"""What the plugin says in vLLM's log."""

import logging
import sys

# Under "vllm", so that vLLM's handlers and format apply.
logger = logging.getLogger("vllm.otelllm")

SUPPORTED = "the V1 engine of vLLM 0.10.2 to 0.35"


def warn_off(cause: object) -> None:
    """Say that the plugin has given up, and why."""
    logger.warning(
        "otelllm: telemetry is off, and serving goes on: %s. This is vLLM %s; the plugin knows %s.",
        repr(cause) if isinstance(cause, Exception) else cause,
        getattr(sys.modules.get("vllm"), "__version__", "of unknown version"),
        SUPPORTED,
    )
