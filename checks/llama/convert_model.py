"""Download a small chat model and write it in llama.cpp's format. Usage: convert_model.py DOWNLOADS OUTPUT"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (teaches numpy the weights' bfloat16)
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_architecture(writer, config):
    for add, key in (
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_feed_forward_length, "intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_rope_freq_base, "rope_theta"),
    ):
        add(config[key])


def write_tokenizer(writer, source):
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def interleave_rotary_halves(weights, head_size):
    """Hugging Face keeps each head's rotary pairs half a head apart; llama.cpp wants them side by side."""
    within_head = [row for pair in range(head_size // 2) for row in (pair, pair + head_size // 2)]
    return weights[[head + row for head in range(0, len(weights), head_size) for row in within_head]]


def write_weights(writer, source, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in load_file(source / "model.safetensors").items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = interleave_rotary_halves(weights, config["hidden_size"] // config["num_attention_heads"])
        precision = numpy.float32 if weights.ndim == 1 else numpy.float16
        writer.add_tensor(f"{names[name.removesuffix('.weight')]}.weight", weights.astype(precision))


def main(downloads, output):
    source = Path(snapshot_download(MODEL, local_dir=downloads, allow_patterns=["*.json", "model.safetensors"]))
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    write_architecture(writer, config)
    write_tokenizer(writer, source)
    write_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
