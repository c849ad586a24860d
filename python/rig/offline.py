"""Generates with vLLM's LLM class, saves each request's outcome as JSON, and exits at once.

With the variables that torchrun sets, it is one of several tensor-parallel ranks.

usage: env.sh python offline.py FILE
"""

import json
import os
import sys
from pathlib import Path

import vllm

if __name__ == "__main__":
    ranks = int(os.environ.get("WORLD_SIZE", 1))
    if ranks > 1:
        from vllm.v1.executor.uniproc_executor import ExecutorWithExternalLauncher

        # It would agree on that with the other ranks, and the rig's have no process group.
        del ExecutorWithExternalLauncher.determine_available_memory
    llm = vllm.LLM(
        str(Path(__file__).parent / "model"),
        worker_cls="fakegpu.worker.FakeWorker",
        max_model_len=512,
        enforce_eager=True,
        tensor_parallel_size=ranks,
        distributed_executor_backend="external_launcher" if ranks > 1 else None,
    )
    params = vllm.SamplingParams(max_tokens=20, stop=["z"])
    responses = {
        result.request_id: {
            "finish": result.outputs[0].finish_reason,
            "prompt_tokens": len(result.prompt_token_ids),
            "output_tokens": len(result.outputs[0].token_ids),
        }
        for result in llm.generate(["hello"] * 20, params, use_tqdm=False)
    }
    if os.environ.get("RANK", "0") == "0":
        Path(sys.argv[1]).write_text(json.dumps(responses))
