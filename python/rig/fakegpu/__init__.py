"""A vLLM platform with no device, and a worker for it."""


def register():
    return "fakegpu.platform.FakePlatform"


def register_model():
    """An architecture that is never built. vLLM's own would import compressed_tensors."""
    import torch
    from vllm import ModelRegistry

    class FakeForCausalLM(torch.nn.Module):
        supports_lora = True
        packed_modules_mapping = embedding_modules = embedding_padding_modules = ()

        def __init__(self, vllm_config, prefix=""): ...
        def get_input_embeddings(self, input_ids): ...
        def embed_input_ids(self, input_ids): ...
        def forward(self, input_ids, positions): ...
        def compute_logits(self, hidden_states, sampling_metadata=None): ...

    ModelRegistry.register_model("FakeForCausalLM", FakeForCausalLM)
