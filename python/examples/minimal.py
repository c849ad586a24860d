"""An engine in a dozen lines: otelllm run --traces-out traces.jsonl -- python minimal.py"""

import time

import otelllm

with otelllm.Engine("my-model") as engine, engine.start_request(prompt_tokens=12) as request:
    request.queued()
    for position in range(5):
        with engine.start_step() as step:
            step.schedule(request, 12 if position == 0 else 1)
            with step.phase("forward"):
                time.sleep(0.02)  # the model runs
            step.output(request)
    request.finish("length")
