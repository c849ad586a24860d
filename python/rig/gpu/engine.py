"""A small batching engine in PyTorch, in which one incident is planted: engine.py INCIDENT

The model has the shape of half of Llama 3 8B, and random weights. Decoding runs in CUDA graphs.
"""

import gc
import os
import random
import signal
import subprocess
import sys
import time
from collections import deque
from dataclasses import dataclass

import torch
from torch.nn import functional

import otelllm

DEVICE = os.environ.get("DEVICE", "cuda")
ON_GPU = DEVICE == "cuda"
LAYERS, HEADS, KV_HEADS, HEAD = (16, 32, 8, 128) if ON_GPU else (1, 4, 1, 8)
WIDTH = HEADS * HEAD
HIDDEN = WIDTH * 7 // 2
SLOTS, WINDOW, STEP_TOKENS = 64, 512, 16384
GRAPH_SIZES = (1, 2, 4, 8, 16, 24, 32, 48, 64)
SECONDS, INCIDENT_AT, REQUESTS_A_SECOND = 24, 12, 20

NEIGHBOUR = """
import sys, time, torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
(a @ a).sum().item()
print(flush=True)
while sys.stdin.readline():
    end = time.monotonic() + 20
    while time.monotonic() < end:
        (a @ a).sum().item()
"""


def weights(*shape):
    return torch.randn(*shape, device=DEVICE, dtype=torch.bfloat16) / shape[0] ** 0.5


class Model:
    def __init__(self):
        shapes = (WIDTH, (HEADS + 2 * KV_HEADS) * HEAD), (WIDTH, WIDTH), (WIDTH, 2 * HIDDEN)
        self.layers = [[weights(*s) for s in (*shapes, (HIDDEN, WIDTH))] for _ in range(LAYERS)]
        self.cache = weights(LAYERS, 2, SLOTS, KV_HEADS, WINDOW, HEAD)
        self.inputs = weights(STEP_TOKENS, WIDTH)
        self.graphs = {size: self.capture(size) for size in GRAPH_SIZES}
        for tokens in (100, 400, 1600):
            self.prefill(tokens)

    def forward(self, sequences, tokens):
        x = self.inputs[: sequences * tokens].view(sequences, tokens, WIDTH)
        for (qkv, out, up, down), cached in zip(self.layers, self.cache, strict=True):
            heads = (functional.rms_norm(x, [WIDTH]) @ qkv).unflatten(2, (-1, HEAD)).transpose(1, 2)
            q, k, v = heads.split([HEADS, KV_HEADS, KV_HEADS], 1)
            if tokens == 1:
                k, v = cached[:, :sequences]
            mixed = functional.scaled_dot_product_attention(
                q, k, v, is_causal=tokens > 1, enable_gqa=True
            )
            x = x + mixed.transpose(1, 2).flatten(2) @ out
            gate, value = (functional.rms_norm(x, [WIDTH]) @ up).chunk(2, 2)
            x = x + (functional.silu(gate) * value) @ down

    def capture(self, size):
        self.forward(size, 1)
        if not ON_GPU:
            return lambda: time.sleep(0.005 + size / 20000)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.forward(size, 1)
        return graph.replay

    def prefill(self, tokens):
        self.forward(1, tokens)

    def decode(self, sequences):
        self.graphs[next(size for size in GRAPH_SIZES if size >= sequences)]()


@dataclass
class Sequence:
    request: otelllm.Request
    prompt: int
    left: int


def plant(incident):
    """Prepare an incident. Return what sets it off, inside a step."""
    if incident == "gc":
        heap = [[i] for i in range(8_000_000)]
        return lambda: (gc.collect(), len(heap))
    if incident == "torch_compile":
        compiled = torch.compile(lambda x: x.sin())
        return lambda: compiled(torch.ones(8, device=DEVICE))
    if incident == "triton":
        from kernel import add

        ones = torch.ones(8, device=DEVICE)
        add[(1,)](ones, random.random())
        return lambda: [add[(1,)](ones, random.random()) for _ in range(30)]
    if incident == "neighbour":
        pipe = subprocess.PIPE
        other = subprocess.Popen([sys.executable, "-c", NEIGHBOUR], stdin=pipe, stdout=pipe)
        other.stdout.readline()
        return lambda: (other.stdin.write(b"\n"), other.stdin.close())
    if incident == "crash":
        return lambda: (time.sleep(3), os.kill(os.getpid(), signal.SIGKILL))
    return lambda: None


def arrivals(incident):
    rng, at = random.Random(1), 0.0
    while (at := at + rng.expovariate(REQUESTS_A_SECOND)) < SECONDS:
        prompt = 2 + int(rng.lognormvariate(5.8, 0.5))
        if incident == "long_prompt" and at > INCIDENT_AT and rng.random() < 0.03:
            prompt = STEP_TOKENS - SLOTS
        yield at, prompt, 2 + int(rng.lognormvariate(4.6, 0.4))


def serve(incident):
    # cuDNN plans anew for each length of prompt, which an engine cannot afford.
    torch.backends.cuda.enable_cudnn_sdp(False)
    model, set_off = Model(), plant(incident)
    coming, waiting, running = deque(arrivals(incident)), deque(), []
    with otelllm.Engine("half-llama", max_sequences=SLOTS, max_step_tokens=STEP_TOKENS) as engine:
        began = time.monotonic()
        while coming or waiting or running:
            while coming and began + coming[0][0] <= time.monotonic():
                at, prompt, output = coming.popleft()
                request = engine.start_request(prompt_tokens=prompt, at=began + at)
                request.queued(at=began + at)
                waiting.append(Sequence(request, prompt, output))
            if not waiting and not running:
                time.sleep(0.0005)
                continue
            with engine.start_step() as step:
                if running:
                    model.decode(len(running))
                room = STEP_TOKENS - len(running)
                while waiting and len(running) < SLOTS and waiting[0].prompt <= room:
                    sequence = waiting.popleft()
                    step.schedule(sequence.request, sequence.prompt)
                    step.output(sequence.request)
                    model.prefill(sequence.prompt)
                    room -= sequence.prompt
                    running.append(sequence)
                if set_off and time.monotonic() > began + INCIDENT_AT:
                    set_off, _ = None, set_off()
                if ON_GPU:
                    torch.cuda.synchronize()
                step.decode_rest()
                for sequence in running:
                    sequence.left -= 1
                    if not sequence.left:
                        step.finish(sequence.request, "length")
                running = [sequence for sequence in running if sequence.left]


if __name__ == "__main__":
    with torch.inference_mode():
        serve(sys.argv[1])
