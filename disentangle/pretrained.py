"""Downloads the pretrained transformer and derives its int8 form."""

import hashlib
import logging
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from filelock import FileLock
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic

from disentangle.config import EncoderConfig
from disentangle.errors import ModelError

log = logging.getLogger(__name__)

_FILES = ("config.json", "tokenizer.json", "model.safetensors")


class PooledTransformer(torch.nn.Module):
    """The means of two layers as unit vectors, end to end. Rows of a batch have equal lengths."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        # Dropping later layers is on purpose, so the report of unused weights is noise.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.transformer = transformers.AutoModel.from_pretrained(
            download(config), num_hidden_layers=config.layers
        )
        self.width: int = 2 * self.transformer.config.hidden_size
        self._layers = config.style_layer, config.layers
        self.eval()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        hidden = self.transformer(input_ids=tokens, output_hidden_states=True).hidden_states
        return torch.cat([torch.nn.functional.normalize(hidden[layer].mean(1)) for layer in self._layers], 1)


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


def prepare(config: EncoderConfig, folder: Path) -> None:
    """Write the tokenizer and the int8 encoder to `folder`, which appears whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")), TemporaryDirectory(dir=folder.parent) as scratch:
        if folder.exists():
            return
        log.info("Fetching and preparing the text encoder %s. This happens once.", config.name)
        draft = Path(scratch, "encoder")
        draft.mkdir()
        shutil.copyfile(download(config) / "tokenizer.json", draft / "tokenizer.json")
        _export(PooledTransformer(config), draft / "int8.onnx")
        draft.rename(folder)


def _export(transformer: PooledTransformer, path: Path) -> None:
    with _without_advice():
        program = torch.onnx.export(
            transformer,
            (torch.ones(1, 8, dtype=torch.int64),),
            input_names=["tokens"],
            dynamic_shapes=({1: "length"},),
            verbose=False,
        )
        assert program is not None
        graph = program.model_proto
        # The quantiser transposes weights and then trips over their recorded shapes.
        del graph.graph.value_info[:]
        # Seven-bit weights cannot overflow on processors without VNNI.
        quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True)


@contextmanager
def _without_advice() -> Iterator[None]:
    """The exporter and quantiser advise model authors, which means nothing to someone running the bot."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    # The quantiser logs to the root logger itself, which would also give that a handler if it has none.
    # Other loggers' records bypass this filter.
    root, nothing, handler = logging.getLogger(), logging.Filter("nothing"), logging.NullHandler()
    root.addFilter(nothing)
    root.addHandler(handler)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeFilter(nothing)
        root.removeHandler(handler)
