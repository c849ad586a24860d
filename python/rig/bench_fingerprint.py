"""Compares the CPU that a long prompt's fingerprint takes with that of vLLM's own block hashes.

usage: python bench_fingerprint.py
"""

import random
import sys
import time
from pathlib import Path

TOKENS, BLOCK_SIZE, ROUNDS = 128_000, 16, 20


def least_cpu(work):
    times = []
    for _ in range(ROUNDS):
        start = time.thread_time()
        work()
        times.append(time.thread_time() - start)
    return min(times)


def main():
    sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
    import vllm
    from vllm.v1.core import kv_cache_utils as cache
    from vllm.v1.request import Request

    from otelllm import _fingerprint, _lines
    from otelllm._vllm.requests import fingerprint

    older = vllm.__version__.startswith("0.10.")
    sha256 = vllm.utils.sha256 if older else vllm.utils.hashing.sha256
    cache.init_none_hash(sha256)
    hash_blocks = cache.get_request_block_hasher(BLOCK_SIZE, sha256)
    tokens = random.Random(0).choices(range(150_000), k=TOKENS)
    more = {"eos_token_id": None} if older else {}
    request = Request("id", tokens, vllm.SamplingParams(), None, **more)
    _fingerprint.ask = lambda *_: b"key"

    def write_fingerprint():
        arrival = {"type": "arrive", "fingerprint": fingerprint(request)}
        _fingerprint.Fingerprinter().fill_in(arrival)
        assert sum(size for _, size in arrival["fingerprint"]) == TOKENS
        _lines.encode([arrival])

    theirs, ours = least_cpu(lambda: hash_blocks(request)), least_cpu(write_fingerprint)
    print(f"vLLM {vllm.__version__}: {ours * 1e3:.1f} ms, against its {theirs * 1e3:.1f} ms")
    print(f"fingerprint_vs_block_hashes {ours / theirs:.3f}")


if __name__ == "__main__":
    main()
