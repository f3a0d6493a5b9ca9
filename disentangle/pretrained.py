"""Downloads the pretrained transformer and derives its int8 form."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor
from torch.nn import functional

from disentangle.config import EncoderConfig
from disentangle.errors import ModelError
from disentangle.exporting import exported, without_advice

_FILES = ("config.json", "tokenizer.json", "model.safetensors")


class PooledTransformer(torch.nn.Module):
    """The means of two layers as unit vectors, end to end."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        # Dropping later layers is on purpose, so the report of unused weights is noise.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.transformer = transformers.AutoModel.from_pretrained(
            download(config), num_hidden_layers=config.layers, dtype=torch.float32
        )
        self._layers = config.style_layer, config.layers
        self.eval()

    def forward(self, tokens: Tensor, real: Tensor | None = None) -> tuple[Tensor]:
        """`real` tells tokens from padding, if there is any."""
        hidden = self.transformer(tokens, attention_mask=real, output_hidden_states=True).hidden_states
        layers = [
            hidden[layer] if real is None else hidden[layer] * real[..., None] for layer in self._layers
        ]
        return (torch.cat([functional.normalize(layer.mean(1).float()) for layer in layers], 1),)


def pinned(name: str, layers: int | None, tokens: int) -> EncoderConfig:
    """The encoder in a folder, or today's revision of one on huggingface.co."""
    if Path(name).is_dir():
        name = str(Path(name).resolve())
        folder = download(EncoderConfig(name=name))
        with (folder / _FILES[-1]).open("rb") as weights:
            revision = hashlib.file_digest(weights, "sha256").hexdigest()
    else:
        folder = download(EncoderConfig(name=name, revision="main"))
        revision = folder.name
    depth: int = transformers.AutoConfig.from_pretrained(folder).num_hidden_layers
    if (layers := layers or depth) > depth:
        raise ModelError(f"{name} has only {depth} layers.")
    return EncoderConfig(
        name=name,
        revision=revision,
        layers=layers,
        style_layer=-(-min(depth, 3 * layers) // 3),
        tokens=tokens,
    )


def download(config: EncoderConfig) -> Path:
    if (folder := Path(config.name)).is_absolute():
        if missing := [file for file in _FILES if not (folder / file).is_file()]:
            raise ModelError(f"The text encoder's folder {folder} lacks {', '.join(missing)}.")
        return folder
    try:
        paths = [hf_hub_download(config.name, file, revision=config.revision) for file in _FILES]
    except Exception as error:  # The hub's client lets its HTTP library's own errors through.
        raise ModelError(
            f"Could not download the text encoder {config.name} from huggingface.co "
            f"({type(error).__name__}). It is needed once: connect to the internet and try again, "
            "or point HF_HOME at a Hugging Face cache that holds it."
        ) from error
    return Path(paths[0]).parent


def write_int8(config: EncoderConfig, folder: Path) -> None:
    """Write the tokenizer and the int8 encoder."""
    shutil.copyfile(download(config) / "tokenizer.json", folder / "tokenizer.json")
    graph = exported(PooledTransformer(config), [np.ones((1, 8), np.int64)], varying_axis=1)
    # The quantiser transposes weights and then trips over their recorded shapes.
    del graph.graph.value_info[:]
    with without_advice():
        # Seven-bit weights cannot overflow on processors without VNNI.
        quantize_dynamic(graph, folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)
