"""Generates with vLLM's LLM class, saves each request's outcome as JSON, and exits at once.

usage: env.sh python offline.py FILE
"""

import json
import sys
from pathlib import Path

import vllm

if __name__ == "__main__":
    llm = vllm.LLM(
        str(Path(__file__).parent / "model"),
        worker_cls="fakegpu.worker.FakeWorker",
        max_model_len=512,
        enforce_eager=True,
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
    Path(sys.argv[1]).write_text(json.dumps(responses))
