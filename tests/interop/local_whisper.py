"""A local Whisper as petasos's transcriber, without PyTorch.

    local_whisper.py prepare FOLDER       downloads openai/whisper-base and converts it for CTranslate2
    local_whisper.py hear FOLDER AUDIO    prints what is said
"""

import json
import shutil
import sys
from pathlib import Path

import numpy
from ctranslate2.specs import LayerSpec, WhisperSpec
from faster_whisper import WhisperModel
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def download(name: str) -> Path:
    return Path(hf_hub_download("openai/whisper-base", name))


def prepare(folder: Path) -> None:
    weights = load_file(download("model.safetensors"))
    shape, generation = (json.loads(download(name).read_text()) for name in ("config.json", "generation_config.json"))

    def linear(target: LayerSpec, *names: str) -> None:
        """Several are stacked. Keys have no bias."""
        parts = [weights[f"{name}.weight"] for name in names]
        biases = [weights.get(f"{name}.bias", numpy.zeros(len(part), part.dtype)) for name, part in zip(names, parts)]
        target.weight, target.bias = numpy.concatenate(parts), numpy.concatenate(biases)

    def norm(target: LayerSpec, name: str) -> None:
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    def attention(target: LayerSpec, name: str, groups: list[str]) -> None:
        norm(target.layer_norm, f"{name}_layer_norm")
        for layer, group in zip(target.linear, groups):
            linear(layer, *(f"{name}.{part}_proj" for part in group.split()))

    spec = WhisperSpec(*(shape[f"{side}_{size}"] for side in ("encoder", "decoder") for size in ("layers", "attention_heads")))
    for side, name in ((spec.encoder, "model.encoder"), (spec.decoder, "model.decoder")):
        side.position_encodings.encodings = weights[f"{name}.embed_positions.weight"]
        norm(side.layer_norm, f"{name}.layer_norm")
        for number, layer in enumerate(side.layer):
            at = f"{name}.layers.{number}"
            attention(layer.self_attention, f"{at}.self_attn", ["q k v", "out"])
            if side is spec.decoder:
                attention(layer.attention, f"{at}.encoder_attn", ["q", "k v", "out"])
            norm(layer.ffn.layer_norm, f"{at}.final_layer_norm")
            linear(layer.ffn.linear_0, f"{at}.fc1")
            linear(layer.ffn.linear_1, f"{at}.fc2")
    linear(spec.encoder.conv1, "model.encoder.conv1")
    linear(spec.encoder.conv2, "model.encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["model.decoder.embed_tokens.weight"]

    ids = Tokenizer.from_file(str(download("tokenizer.json"))).get_vocab()
    spec.register_vocabulary(sorted(ids, key=ids.get))
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation["lang_to_id"].values())
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.validate()
    spec.optimize(quantization="int8")
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))
    shutil.copyfile(download("tokenizer.json"), folder / "tokenizer.json")


def hear(folder: str, audio: str) -> None:
    model = WhisperModel(folder, device="cpu", cpu_threads=1)
    segments, _ = model.transcribe(audio, language="en", temperature=0)
    print("".join(segment.text for segment in segments).strip())


match sys.argv[1:]:
    case ["prepare", folder]:
        prepare(Path(folder))
    case ["hear", folder, audio]:
        hear(folder, audio)
    case _:
        sys.exit(__doc__)
