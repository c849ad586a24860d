"""Says which process reports what, when a server spans nodes or torchrun starts it.

Ingest joins only the processes of one machine. So that a request counts once, it is reported on the
node of its scheduler, and by one copy of that scheduler.
"""

import os
from typing import Any


def is_copy(parallel: Any) -> bool:
    """Return whether torchrun has started another process that serves the very same requests."""
    if parallel.distributed_executor_backend != "external_launcher":
        return False
    ranks = parallel.tensor_parallel_size * parallel.pipeline_parallel_size
    ranks *= getattr(parallel, "prefill_context_parallel_size", 1)
    return bool(int(os.environ["RANK"]) % ranks)


def is_far_from_scheduler(parallel: Any) -> bool:
    """Return whether a worker's scheduler is on another node."""
    return bool(getattr(parallel, "node_rank_within_dp", 0))


def data_parallel_rank(parallel: Any) -> int:
    # Newer vLLM runs the ranks of a dense model as rank 0, and keeps the true one here.
    return int(getattr(parallel, "data_parallel_index", parallel.data_parallel_rank))


def local_ranks(parallel: Any) -> range:
    """Return the data-parallel ranks on a frontend's own node."""
    first = data_parallel_rank(parallel)
    return range(first, first + parallel.data_parallel_size_local)


def pass_on_variables(_called: float, names: set[str], *_: Any, **__: Any) -> None:
    """Add our variables to those that vLLM gives the schedulers that it starts as Ray's actors."""
    names.update(name for name in os.environ if name.startswith("OTELLLM_"))
