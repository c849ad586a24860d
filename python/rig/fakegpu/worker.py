"""A worker for vLLM 0.10.2 and 0.36 that needs no accelerator.

It invents tokens and takes a plausible time, unless $MODEL names a real model,
which it then runs with transformers, one sequence at a time.

With {"vllm_xargs": {"plant": NAME}}, a request has the step that admits it call that method of
Trouble.
"""

import gc
import os
import random
import time
from types import SimpleNamespace

import torch
from vllm.v1 import kv_cache_interface, outputs

EOS = 2
P_EOS, P_ACCEPT = 0.01, 0.7
STEP_SECONDS, TOKEN_SECONDS, SEQUENCE_SECONDS = 7e-3, 60e-6, 250e-6
TRANSFER_SECONDS = 1.0
# Of each of the $SLIDING_LAYERS, which make the model a hybrid.
SLIDING_WINDOW = 256
SLOW_ADAPTER, SLOW_ADAPTER_SECONDS = "slow", 0.6


class Dice:
    def __init__(self):
        self.random = random.Random(0)

    def next_token(self, id_, tokens):
        return EOS if self.random.random() < P_EOS else self.random.randrange(3, 29)

    def forget(self, id_):
        pass


class Model:
    def __init__(self, name):
        from transformers import AutoModelForCausalLM

        torch.set_num_threads(1)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.caches = {}

    @torch.inference_mode()
    def next_token(self, id_, tokens):
        cache = self.caches.get(id_)
        unseen = tokens[cache.get_seq_length() :] if cache else tokens
        result = self.model(torch.tensor([unseen]), past_key_values=cache, logits_to_keep=1)
        self.caches[id_] = result.past_key_values
        return int(result.logits[0, -1].argmax())

    def forget(self, id_):
        self.caches.pop(id_, None)


class Trouble:
    def grow_heap(self):
        gc.disable()
        self.heap = [[] for _ in range(8_000_000)]

    def collect(self):
        gc.collect()

    def nap_in_the_worker(self):
        time.sleep(3)


class Adapters:
    def __init__(self):
        self.loaded = set()

    def add_adapter(self, lora_request):
        if lora_request.lora_name == SLOW_ADAPTER and SLOW_ADAPTER not in self.loaded:
            time.sleep(SLOW_ADAPTER_SECONDS)
        self.loaded.add(lora_request.lora_name)


class Pending(outputs.AsyncModelRunnerOutput):
    """A step that the imaginary device is still running, so that the next can be planned."""

    def __init__(self, output, ready_at):
        self.output, self.ready_at = output, ready_at

    def get_output(self):
        time.sleep(max(0, self.ready_at - time.monotonic()))
        return self.output

    def get_kv_connector_output(self):
        return None


def _nothing(self, *args, **kwargs):
    return None


class FakeWorker:
    init_device = load_model = initialize_cache = initialize_from_config = _nothing
    check_health = shutdown = reset_mm_cache = set_kv_cache_layout = _nothing
    reset_encoder_cache = notify_kv_cache_ready = _nothing
    disable_extensible_kv_cache = synchronize_device = execute_dummy_batch = _nothing
    get_kv_connector_handshake_metadata = next_kv_transfer_poll_time = _nothing

    def __init__(self, vllm_config, rank, **_):
        self.config, self.rank = vllm_config, rank
        self.pools = vllm_config.model_config.runner_type == "pooling"
        self.transfers = {}  # when each load of remote KV will end, and whether well, by id
        self.random = random.Random(0)
        self.source = Model(os.environ["MODEL"]) if os.environ.get("MODEL") else Dice()
        self.tokens = {}  # the prompt and the output so far, by id
        self.sampled = {}
        self.busy_until = 0.0
        self.pending = None
        self.trouble = Trouble()
        self.model_runner = SimpleNamespace(lora_manager=Adapters())

    def add_lora(self, lora_request):
        return True

    def get_supported_tasks(self):
        return ("embed",) if self.pools else ("generate",)

    def determine_available_memory(self):
        return 1 << 26

    def extensible_kv_cache_unsupported_reason(self):
        return "there is no device"

    def get_supported_kv_cache_layouts(self):
        return ["LBNHC"]

    def compile_or_warm_up_model(self):
        from vllm.v1.worker import worker_base

        return worker_base.CompilationTimes(0, 0) if self.samples_apart() else None

    def samples_apart(self):
        """Newer vLLM calls sample_tokens after execute_model."""
        return not hasattr(kv_cache_interface, "FullAttentionSpec")

    def layer(self):
        block_size = self.config.cache_config.block_size
        return {"block_size": block_size, "num_kv_heads": 4, "head_size": 16, "dtype": torch.half}

    def get_kv_cache_spec(self):
        return {"layer0": kv_cache_interface.FullAttentionSpec(**self.layer(), use_mla=False)}

    def get_kv_cache_layer_configs(self):
        from vllm.v1.core import single_type_kv_cache_manager as managers

        spec = kv_cache_interface.AttentionSpec(**self.layer())
        layers = {"layer0": managers.FullAttentionManager.layer_config(spec)}
        for i in range(int(os.environ.get("SLIDING_LAYERS", 0))):
            layers[f"sliding{i}"] = managers.SlidingWindowManager.layer_config(
                spec, sliding_window=SLIDING_WINDOW
            )
        return layers

    def execute_model(self, plan):
        for new in plan.scheduled_new_reqs:
            self.admit(new)
        start = max(time.monotonic(), self.busy_until)
        self.sample(plan)
        ids = list(self.sampled)
        if ids:
            tokens = plan.total_num_scheduled_tokens
            seconds = STEP_SECONDS + TOKEN_SECONDS * tokens + SEQUENCE_SECONDS * len(ids)
            self.busy_until = start + seconds * self.random.lognormvariate(0, 0.15)
        fields = {
            "req_ids": ids,
            "sampled_token_ids": [list(tokens) for tokens in self.sampled.values()],
            "logprobs": None,
            "prompt_logprobs_dict": {},
            "pooler_output": [],
            "kv_connector_output": self.transfer(plan),
        }
        if self.pools:
            fields["pooler_output"] = [torch.ones(8) if s else None for s in self.sampled.values()]
            fields["sampled_token_ids"] = []
        if not self.samples_apart():
            index = {id_: i for i, id_ in enumerate(ids)}
            output = outputs.ModelRunnerOutput(**fields, req_id_to_index=index)
            return Pending(output, self.busy_until).get_output()
        self.pending = Pending(outputs.ModelRunnerOutput(**fields), self.busy_until)
        if self.pools:
            return self.pending.get_output()
        return None if ids else self.pending.output

    def admit(self, new):
        if new.lora_request:
            self.model_runner.lora_manager.add_adapter(new.lora_request)
        if planted := (getattr(new.sampling_params, "extra_args", None) or {}).get("plant"):
            getattr(self.trouble, planted)()

    def sample_tokens(self, grammar_output):
        return self.pending

    def transfer(self, plan):
        if plan.kv_connector_metadata is None:
            return None
        now = time.monotonic()
        for id_, succeeds in plan.kv_connector_metadata.loading.items():
            self.transfers[id_] = now + TRANSFER_SECONDS, succeeds
        done = {id_ for id_, (ready_at, _) in self.transfers.items() if ready_at <= now}
        output = outputs.KVConnectorOutput(finished_recving=done)
        if failed := {id_ for id_ in done if not self.transfers.pop(id_)[1]}:
            output.failed_recving = failed
        return output

    def sample(self, plan):
        for id_ in plan.finished_req_ids:
            self.tokens.pop(id_, None)
            self.source.forget(id_)
        old = plan.scheduled_cached_reqs
        computed = dict(zip(old.req_ids, old.num_computed_tokens, strict=True))
        for new in plan.scheduled_new_reqs:
            self.tokens[new.req_id] = list(getattr(new, "prefill_token_ids", new.prompt_token_ids))
            self.source.forget(new.req_id)
            computed[new.req_id] = new.num_computed_tokens
        self.sampled = {}
        for id_, scheduled in plan.num_scheduled_tokens.items():
            sampled = self.sampled[id_] = []
            if computed[id_] + scheduled < len(self.tokens[id_]):
                continue  # a chunk of the prompt gives no token
            for token in plan.scheduled_spec_decode_tokens.get(id_, ()):
                if self.random.random() >= P_ACCEPT:
                    break
                sampled.append(token)
            sampled.append(self.source.next_token(id_, self.tokens[id_]))
            self.tokens[id_] += sampled

    def take_draft_token_ids(self):
        most = self.config.speculative_config.num_speculative_tokens
        drafts = [[3] * self.random.randint(0, most) if s else [] for s in self.sampled.values()]
        return outputs.DraftTokenIds(list(self.sampled), drafts)
