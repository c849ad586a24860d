"""Logs an engine's figures to Weights & Biases: otelllm run -- python training_loop.py

A toy engine stands in for the rollouts. With vLLM's LLM class in its place, nothing else changes.
"""

import csv
import io
import os
import subprocess
import time

import wandb

import otelllm


def roll_out(engine: otelllm.Engine, prompts: int, tokens: int) -> None:
    batch = [engine.start_request(prompt_tokens=1) for _ in range(prompts)]
    for _ in range(tokens):
        with engine.start_step() as step:
            step.decode(batch)
            time.sleep(0.01)  # the model runs
    for request in batch:
        request.finish("length")


def request_table() -> wandb.Table:
    export = ["otelllm", "export", os.environ["OTELLLM_URL"], "--format", "requests-csv"]
    columns, *rows = csv.reader(io.StringIO(subprocess.check_output(export, text=True)))
    # Columns that end in _s are seconds, and an empty cell was not measured.
    numeric = [name.endswith(("_s", "_tokens")) for name in columns]
    data = [
        [(float(cell) if cell else None) if numeric[i] else cell for i, cell in enumerate(row)]
        for row in rows
    ]
    return wandb.Table(columns=[*columns], data=data)


with wandb.init(project="otelllm-example") as run, otelllm.Engine("policy") as engine:
    for iteration in range(2):
        started = time.monotonic()
        roll_out(engine, prompts=8, tokens=5 + iteration)
        time.sleep(4)  # the optimizer runs, and meanwhile the last events arrive
        run.log(otelllm.window(time.monotonic() - started))
    run.log({"otelllm/requests": request_table()})
