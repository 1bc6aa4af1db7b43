"""Ten architectures under torch.compile, tiny and with random weights. The benchmark checks them on real ones.

The short suite has a decoder, an encoder and a convolutional network, and each way of running a model once.
"""

import pytest
import torch
import transformers
from short_suite import short_on
from torch_checking import assert_same, compiled, fresh_compiler  # noqa: F401

pytestmark = pytest.mark.peers

CLOSE = {"rtol": 1e-4, "atol": 1e-5}
ENCODER = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 24}
TOKENS = {"vocab_size": 50, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WHISPER_SIDE = {"layers": 1, "attention_heads": 2, "ffn_dim": 24}
MODELS = {
    "llama": ("LlamaForCausalLM", {**ENCODER, **TOKENS, "num_key_value_heads": 2, "initializer_range": 0.3}),
    "gpt2": ("GPT2LMHeadModel", {**TOKENS, "n_embd": 16, "n_layer": 1, "n_head": 2}),
    "bert": ("BertForMaskedLM", {**ENCODER, **TOKENS}),
    "t5": ("T5ForConditionalGeneration", {**TOKENS, "d_model": 16, "d_kv": 4, "d_ff": 24, "num_layers": 1}),
    "vit": ("ViTForImageClassification", {**ENCODER, "image_size": 16, "patch_size": 4}),
    "whisper": (
        "WhisperForConditionalGeneration",
        {**TOKENS, "d_model": 16, "num_mel_bins": 4, "max_source_positions": 6, "decoder_start_token_id": 1}
        | {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in WHISPER_SIDE.items()},
    ),
    "resnet": ("ResNetForImageClassification", {"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]}),
    "mixtral": ("MixtralForCausalLM", {**ENCODER, **TOKENS, "num_key_value_heads": 2, "num_local_experts": 4}),
    "swin": (
        "SwinForImageClassification",
        {"image_size": 16, "patch_size": 2, "embed_dim": 8, "depths": [2, 1], "num_heads": [2, 2], "window_size": 4},
    ),
    "wav2vec2": (
        "Wav2Vec2ForCTC",
        {**ENCODER, **TOKENS, "conv_dim": [8, 8], "conv_stride": [3, 2], "conv_kernel": [5, 3]}
        | {"num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2},
    ),
}


def tiny(name):
    kind, settings = MODELS[name]
    model = getattr(transformers, kind)
    return model(model.config_class(**settings)).eval()


def text(batch, length):
    """The last line of several is padded at the left."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, : 2 * (batch > 1)] = 0
    return {"input_ids": torch.randint(3, 50, (batch, length)), "attention_mask": mask}


def inputs_of(name):
    if name == "wav2vec2":
        return {"input_values": torch.randn(2, 90)}
    if name in ("vit", "resnet", "swin"):
        return {"pixel_values": torch.randn(2, 3, 16, 16)}
    decoded = {"decoder_input_ids": torch.randint(3, 50, (2, 3))} if name in ("t5", "whisper") else {}
    return ({"input_features": torch.randn(2, 4, 12)} if name == "whisper" else text(2, 7)) | decoded


def with_labels(name):
    inputs = inputs_of(name)
    classes = torch.tensor([[4, 4, 7], [9, 3, -100]] if name == "wav2vec2" else [0, 1])
    return inputs | {"labels": inputs.get("input_ids", classes)}


@pytest.mark.parametrize("name", short_on(MODELS, "llama"))
def test_inference(name):
    model, inputs = tiny(name), inputs_of(name)
    with torch.inference_mode():
        assert_same(compiled(model)(**inputs).logits, model(**inputs).logits, **CLOSE)


@pytest.mark.parametrize(
    "name", short_on(["llama", "gpt2", "bert", "resnet", "mixtral", "swin", "wav2vec2"], "bert", "resnet", "mixtral")
)
def test_training(name):
    inputs = with_labels(name)
    results = []
    for wrap in (lambda model: compiled(model, fullgraph=False), lambda model: model):
        torch.manual_seed(0)
        model = tiny(name).train(name == "resnet")  # dropout does not draw eager's numbers
        loss = wrap(model)(**inputs).loss
        loss.backward()
        results.append([loss, [parameter.grad for parameter in model.parameters()], list(model.buffers())])
    assert_same(*results, **CLOSE)


PROMPTS = {"dynamic": [(2, 5), (3, 9), (2, 4)], "static": [(1, 5)]}


@pytest.mark.parametrize("cache", short_on(PROMPTS, "static"))
def test_generation(cache):
    model = tiny("llama")
    eager, ours = model.forward, compiled(model.forward)
    options = {"min_new_tokens": 7, "max_new_tokens": 7, "cache_implementation": cache, "disable_compile": True}
    for prompt in [text(*shape) for shape in PROMPTS[cache]]:
        results = []
        for model.forward in (ours, eager):
            output = model.generate(**prompt, **options, return_dict_in_generate=True, output_logits=True)
            results.append([output.sequences, output.logits])
        assert_same(*results, **CLOSE)


@pytest.mark.full
@pytest.mark.parametrize("name", ["mixtral", "swin", "wav2vec2"])
def test_training_with_its_random_parts_has_no_fallback(name):
    """The router's loss, dropped paths, and masked frames. The numbers are not eager's."""
    inputs = with_labels(name) | ({"output_router_logits": True} if name == "mixtral" else {})
    model = tiny(name).train()
    compiled(model, fullgraph=False)(**inputs).loss.backward()
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)
