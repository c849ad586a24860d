"""write_gguf.py FOLDER writes smollm2.gguf there, from the files in its smollm2/, and tiny.gguf.

llama.cpp's own converter is not in its conda package, and needs PyTorch.
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter, TokenType
from numpy.typing import NDArray

Tensor = NDArray[np.float32]


@contextmanager
def llama_file(path: Path, name: str, config: dict[str, Any]) -> Iterator[GGUFWriter]:
    """Describe a model by Hugging Face's config. The caller adds its tokens and tensors."""
    draft = path.with_suffix(".part")
    writer = GGUFWriter(draft, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.rename(path)


def add_tensor(writer: GGUFWriter, name: str, tensor: Tensor) -> None:
    kind = GGMLQuantizationType.Q8_0 if tensor.ndim == 2 else GGMLQuantizationType.F32
    writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)


def read_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Read a safetensors file of bfloat16, a type that NumPy lacks."""
    data = np.memmap(path, mode="r")
    header_end = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:header_end].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        raw = np.asarray(data[header_end + start : header_end + end])
        tensor = gguf.dequantize(raw, GGMLQuantizationType[entry["dtype"]])
        yield name, tensor.reshape(entry["shape"])


def interleave(weight: Tensor, heads: int) -> Tensor:
    """Put side by side the rows that rotate together: Transformers keeps them half a head apart."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_smollm2(path: Path, source: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=lambda token: ids[token])
    special = {token["content"]: TokenType.CONTROL for token in tokenizer["added_tokens"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])

    with llama_file(path, "SmolLM2-135M-Instruct", config) as writer:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(tokens)
        writer.add_token_types([special.get(token, TokenType.NORMAL) for token in tokens])
        writer.add_add_bos_token(False)
        gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)
        for name, tensor in read_tensors(source / "model.safetensors"):
            if name.endswith("q_proj.weight"):
                tensor = interleave(tensor, config["num_attention_heads"])
            elif name.endswith("k_proj.weight"):
                tensor = interleave(tensor, config["num_key_value_heads"])
            add_tensor(writer, names.get_name(name, try_suffixes=[".weight"]), tensor)


def write_tiny(path: Path) -> None:
    """Write a model with random weights, which real servers load in milliseconds.

    It puts out only a to z and space, so each token is one streamed chunk, and it never stops.
    """
    width, space = 64, "\u2581"
    tokens = {"<unk>": TokenType.UNKNOWN, "<s>": TokenType.CONTROL, "</s>": TokenType.CONTROL}
    tokens |= {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}
    tokens |= dict.fromkeys([space, *map(chr, range(33, 127))], TokenType.NORMAL)
    config = {
        "vocab_size": len(tokens),
        "max_position_embeddings": 4096,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 4,
        "num_key_value_heads": 4,
        "rope_theta": 10000,
        "rms_norm_eps": 1e-5,
    }
    rng = np.random.default_rng(0)

    def noise(rows: int, scale: float) -> Tensor:
        return rng.normal(0, scale, (rows, width)).astype(np.float32)

    # Dimension 0 of every embedding is large and positive, so column 0 of the
    # output matrix acts as a bias against every token but the wanted ones.
    embeddings, head = noise(len(tokens), 0.5), noise(len(tokens), 0.1)
    embeddings[:, 0] = 4
    head[:, 0] = [0 if t == space or (len(t) == 1 and t.islower()) else -8 for t in tokens]

    with llama_file(path, "tiny", config) as writer:
        writer.add_tokenizer_model("llama")
        writer.add_token_list(list(tokens))
        writer.add_token_types(list(tokens.values()))
        writer.add_chat_template(
            "{% for m in messages %}{{ m['role'] }}: {{ m['content'] }}\n{% endfor %}"
            "{% if add_generation_prompt %}assistant:{% endif %}"
        )
        add_tensor(writer, "token_embd.weight", embeddings)
        add_tensor(writer, "output.weight", head)
        for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
            add_tensor(writer, f"{name}.weight", np.ones(width, np.float32))
        for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
            add_tensor(writer, f"blk.0.{name}.weight", noise(width, 0.02))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_smollm2(folder / "smollm2.gguf", folder / "smollm2")
    write_tiny(folder / "tiny.gguf")
