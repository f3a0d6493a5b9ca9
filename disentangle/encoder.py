"""Text to vectors, with a frozen pretrained transformer."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from platformdirs import user_cache_path
from tokenizers import Tokenizer

from disentangle.config import EncoderConfig
from disentangle.errors import ModelError
from disentangle.messages import VECTOR_TYPE

_GPU_BATCH = 512
_CORES = torch.get_num_threads()


def choose_device(name: str = "auto") -> torch.device:
    gpus = {"cuda": torch.cuda.is_available}
    if name == "auto":
        name = next((kind for kind, present in gpus.items() if present()), "cpu")
    elif (present := gpus.get(name.partition(":")[0])) and not present():
        raise ModelError(
            f'The device "{name}" was asked for, but PyTorch finds none. Choose "auto" or "cpu".'
        )
    return torch.device(name)


def load_encoder(config: EncoderConfig, device: torch.device) -> "Encoder":
    return OnnxEncoder(config) if device.type == "cpu" else TorchEncoder(config, device)


class Encoder:
    def __init__(self, config: EncoderConfig) -> None:
        self.version = hashlib.sha256(config.model_dump_json().encode()).hexdigest()[:16]
        self._folder = _prepared(config, user_cache_path("unbraid") / "encoders" / self.version)
        self._tokenizer = Tokenizer.from_file(str(self._folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(config.tokens)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """For each of at least one text, its style and then its topic, in one row."""
        return np.array(list(self.start(texts)))

    def start(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """The same rows. The work may go on in the background until each is asked for."""
        tokens = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))]
        return (vector.astype(VECTOR_TYPE) for vector in self._embed(tokens))

    def _embed(self, tokens: list[list[int]]) -> Iterable[np.ndarray]:
        raise NotImplementedError


class OnnxEncoder(Encoder):
    """The CPU runtime: the transformer in int8 on ONNX Runtime."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__(config)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            self._folder / "int8.onnx",
            options,
            providers=["CPUExecutionProvider"],
            # The fused operator is slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
        self._threads = ThreadPoolExecutor(_CORES, thread_name_prefix="encoder")

    def _embed(self, tokens: list[list[int]]) -> Iterable[np.ndarray]:
        # Int8 scales are chosen for a whole input, so batching would let one message change
        # another's vector. One message a core needs no padding either, and is about as fast.
        return self._threads.map(self._embed_one, tokens)

    def _embed_one(self, tokens: list[int]) -> np.ndarray:
        vector: np.ndarray = self._session.run(None, {"tokens": np.array([tokens], dtype=np.int64)})[0][0]
        return vector


class TorchEncoder(Encoder):
    """The GPU runtime: the transformer itself."""

    def __init__(self, config: EncoderConfig, device: torch.device) -> None:
        from disentangle.pretrained import PooledTransformer

        super().__init__(config)
        self._device = device
        self._transformer = PooledTransformer(config).to(device)

    @torch.inference_mode()
    def _embed(self, tokens: list[list[int]]) -> np.ndarray:
        lengths = np.array([len(row) for row in tokens])
        vectors = np.empty((len(tokens), self._transformer.width), np.float32)
        for length in np.unique(lengths):
            rows = np.flatnonzero(lengths == length)
            for batch in np.split(rows, range(_GPU_BATCH, len(rows), _GPU_BATCH)):
                inputs = torch.tensor([tokens[row] for row in batch], device=self._device)
                vectors[batch] = self._transformer(inputs).cpu().numpy()
        return vectors


def _prepared(config: EncoderConfig, folder: Path) -> Path:
    if not folder.exists():
        # Imported late: transformers takes seconds to load, and only the first run needs it.
        from disentangle.pretrained import prepare

        try:
            prepare(config, folder)
        except OSError as error:
            raise ModelError(
                f"Cannot prepare the text encoder in {folder.parent}: {error.strerror}."
            ) from error
    return folder
