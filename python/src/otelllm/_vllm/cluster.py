"""Says which process reports what, when a server spans nodes or torchrun starts it.

Ingest joins only the processes of one machine, and leaves a request to the node of its scheduler.
"""

import os
from typing import Any

from .._engine import Engine
from .._hooks import Hooks


def connect(hooks: Hooks, owner: object, config: Any, **more: Any) -> Engine:
    """Start the stream of one of vLLM's parts."""
    parallel = config.parallel_config
    # Newer vLLM runs the ranks of a dense model as rank 0, and keeps the true one here.
    rank = getattr(parallel, "data_parallel_index", parallel.data_parallel_rank)
    return hooks.connect(owner, config.model_config.served_model_name, rank, **more)


def is_copy(parallel: Any) -> bool:
    """Return whether torchrun has started another process that serves the very same requests."""
    if parallel.distributed_executor_backend != "external_launcher":
        return False
    ranks = parallel.tensor_parallel_size * parallel.pipeline_parallel_size
    ranks *= getattr(parallel, "prefill_context_parallel_size", 1)
    return bool(int(os.environ["RANK"]) % ranks)


def pass_on_variables(_called: float, names: set[str], *_: Any, **__: Any) -> None:
    """Add our variables to those that vLLM gives the schedulers that it starts as Ray's actors."""
    names.update(name for name in os.environ if name.startswith("OTELLLM_"))
