"""Calls a vLLM with the openai client, and prints what each response says, as JSON.

usage: client.py URL SCENARIO
"""

import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai

TRACE_ID = "0af7651916cd43dd8448eb211c80319c"
MODEL, HELLO = "tiny-llama", [{"role": "user", "content": "Tell me about the sea."}]
LONG = {"ignore_eos": True}

url, scenario = sys.argv[1:]
client = openai.OpenAI(
    base_url=f"{url}/v1",
    api_key="none",
    max_retries=0,
    default_headers={"X-Tenant": "acme", "traceparent": f"00-{TRACE_ID}-b7ad6b7169203331-01"},
    http_client=httpx.Client(trust_env=False, timeout=120),
)


def summary(response):
    choices = getattr(response, "choices", None)
    return {
        "id": response.id,
        "finish": choices[0].finish_reason if choices else "stop",
        "prompt_tokens": response.usage.prompt_tokens,
        "output_tokens": getattr(response.usage, "completion_tokens", 0),
    }


def complete(prompt="hello", model=MODEL, max_tokens=20, n=1, stop=None, **body):
    return summary(
        client.completions.create(
            model=model, prompt=prompt, max_tokens=max_tokens, n=n, stop=stop, extra_body=body
        )
    )


def chat(**options):
    *_, finish, last = client.chat.completions.create(
        model=MODEL, messages=HELLO, stream=True, stream_options={"include_usage": True}, **options
    )
    return summary(last) | {"finish": finish.choices[0].finish_reason}


def refused(**options):
    try:
        complete(**options)
    except openai.APIStatusError as error:
        return {"finish": str(error.status_code)}
    raise AssertionError("it was served")


def calls():
    return {
        "chat": chat(max_tokens=12, extra_body=LONG),
        "chat stop string": chat(max_tokens=300, stop=["e", "a"], extra_body=LONG),
        "stop string": complete(max_tokens=300, stop=["e", "a"], **LONG),
        "n": complete(n=3, max_tokens=5, **LONG),
        "too long": refused(prompt=[3] * 600),
        "no such model": refused(model="other"),
    }


def endings():
    # The rig's worker pays no heed to a grammar, which so rejects one of its tokens.
    return {
        "repetition": complete(
            max_tokens=400, repetition_detection={"max_pattern_size": 1, "min_count": 2}, **LONG
        ),
        "length": complete(**LONG),
        "grammar": refused(structured_outputs={"regex": "a{10}"}, **LONG),
    }


def lost_kv():
    return {"lost": refused(prompt=[4] * 40, kv_transfer_params={"remote": "lost"})}


def trouble():
    def planted(name):
        return complete(max_tokens=2, vllm_xargs={"plant": name}, **LONG)

    complete(max_tokens=100, **LONG)  # shows what is normal
    results = {"adapter_load": complete(model="slow", max_tokens=2, **LONG)}
    results["nap"] = planted("nap_in_the_worker")
    planted("grow_heap")
    return results | {"gc": planted("collect")}


def text(seed, letters):
    """Return words of which each letter is a token."""
    return "".join(random.Random(seed).choices("abcdefghijklmnopqrstuvwxyz", k=letters))


def ask(system, headers=None):
    messages = [{"role": "system", "content": system}, *HELLO]
    return summary(
        client.chat.completions.create(
            model=MODEL, messages=messages, max_tokens=1, extra_headers=headers
        )
    )


def misses():
    def on(rank, **headers):
        return {"X-data-parallel-rank": str(rank), **headers}

    ask(text(1, 1000) + "the time is nine" + text(2, 1500), on(0))
    results = {"changed": ask(text(1, 1000) + "the time is ten" + text(2, 1500), on(0))}
    ask(text(3, 2500), on(0))
    results["hit"] = ask(text(3, 2500), on(0, **{"X-Session-ID": "chat-7"}))
    results["other_replica"] = ask(text(3, 2500), on(1))
    for seed in range(10, 14):
        ask(text(seed, 2500), on(1, **{"X-Tenant": "flood"}))
    return results | {"evicted": ask(text(3, 2500), on(1))}


def embeddings():
    return {"embedding": summary(client.embeddings.create(model=MODEL, input="hello"))}


def waits():
    results = {"remote_kv": complete([4] * 40, kv_transfer_params={"remote": True}, **LONG)}
    with ThreadPoolExecutor() as pool:
        # There is room for one adapter, and "first" takes it before "second" comes.
        first = client.completions.create(
            model="first", prompt="hi", max_tokens=150, stream=True, extra_body=LONG
        )
        next(first)
        results["adapter"] = complete(model="second", max_tokens=2, **LONG)
        list(first)

        pause = httpx.post(f"{url}/pause?mode=keep&clear_cache=false", trust_env=False)
        if pause.status_code != httpx.codes.NOT_FOUND:  # older vLLM cannot pause
            pause.raise_for_status()
            paused = pool.submit(complete, max_tokens=2, **LONG)
            time.sleep(2)
            httpx.post(f"{url}/resume", trust_env=False).raise_for_status()
            results["paused"] = paused.result()
    return results


scenarios = (calls, endings, lost_kv, trouble, misses, embeddings, waits)
json.dump({f.__name__: f for f in scenarios}[scenario](), sys.stdout)
