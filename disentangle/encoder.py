"""Text to vectors, with a frozen pretrained transformer."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np
import torch
from tokenizers import Tokenizer

from disentangle.config import EncoderConfig
from disentangle.messages import VECTOR_TYPE
from disentangle.runtimes import DeviceRuntime, OnnxRuntime, cached

_CORES = torch.get_num_threads()
_PADDING_STEP = 16

_in_use: "WeakValueDictionary[tuple[EncoderConfig, torch.device], Encoder]" = WeakValueDictionary()


def load_encoder(config: EncoderConfig, device: torch.device) -> "Encoder":
    """Models with the same encoder share it."""
    if (encoder := _in_use.get((config, device))) is None:
        encoder = OnnxEncoder(config) if device.type == "cpu" else TorchEncoder(config, device)
    return _in_use.setdefault((config, device), encoder)


def load_tokenizer(folder: Path, most_tokens: int) -> Tokenizer:
    tokenizer: Tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(most_tokens)
    return tokenizer


class Encoder:
    def __init__(self, config: EncoderConfig, folder: Path) -> None:
        self.version = _version(config)
        self._tokenizer = load_tokenizer(folder, config.tokens)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """For each of at least one text, its style and then its topic, in one row."""
        return np.array(list(self.start(texts)))

    def start(self, texts: Sequence[str]) -> Iterator[np.ndarray]:
        """The same rows. The work may go on in the background until each is asked for."""
        return iter(
            self._embed([encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(texts))])
        )

    def _embed(self, tokens: list[list[int]]) -> Iterable[np.ndarray]:
        raise NotImplementedError


class OnnxEncoder(Encoder):
    """For a CPU: the transformer in int8."""

    def __init__(self, config: EncoderConfig) -> None:
        def prepare(folder: Path) -> None:
            # Imported late: transformers takes seconds to load, and only the first run needs it.
            from disentangle.pretrained import write_int8

            write_int8(config, folder)

        folder = cached(f"the text encoder {config.name}", f"encoders/{_version(config)}", prepare)
        super().__init__(config, folder)
        self._run = OnnxRuntime(folder / "int8.onnx")
        self._threads = ThreadPoolExecutor(_CORES, thread_name_prefix="encoder")

    def _embed(self, tokens: list[list[int]]) -> Iterable[np.ndarray]:
        # Int8 scales are chosen for a whole input, so batching would let one message change
        # another's vector. One message a core needs no padding either, and is about as fast.
        return self._threads.map(self._embed_one, tokens) if len(tokens) > 1 else map(self._embed_one, tokens)

    def _embed_one(self, tokens: list[int]) -> np.ndarray:
        vector: np.ndarray = self._run([np.array([tokens], np.int64)])[0][0].astype(VECTOR_TYPE)
        return vector


class TorchEncoder(Encoder):
    """For a GPU: the transformer itself, in half precision."""

    def __init__(self, config: EncoderConfig, device: torch.device) -> None:
        from disentangle.pretrained import PooledTransformer, download

        super().__init__(config, download(config))
        self._most_tokens = config.tokens
        self._run = DeviceRuntime(PooledTransformer(config).to(device, torch.half), device)

    def _embed(self, tokens: list[list[int]]) -> np.ndarray:
        lengths = np.array([len(row) for row in tokens])
        real = (
            np.arange(min(lengths.max() + -lengths.max() % _PADDING_STEP, self._most_tokens))
            < lengths[:, None]
        )
        padded = np.zeros(real.shape, np.int64)
        padded[real] = [token for row in tokens for token in row]
        return self._run([padded, real])[0].astype(VECTOR_TYPE)


def _version(config: EncoderConfig) -> str:
    return hashlib.sha256(config.model_dump_json().encode()).hexdigest()[:16]
