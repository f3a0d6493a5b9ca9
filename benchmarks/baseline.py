"""One pass of BERT-base for each message: PyTorch, at most 64 tokens."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
import transformers

from disentangle.config import EncoderConfig
from disentangle.pretrained import download


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


class Bert:
    """Its time does not depend on its weights, so they are random. MiniLM has the same tokenizer."""

    def __init__(self, device: str = "cpu", precision: torch.dtype = torch.float32) -> None:
        tokenizer = transformers.BertTokenizer(
            tokenizer_file=str(download(EncoderConfig()) / "tokenizer.json")
        )
        self._tokenize = partial(tokenizer, truncation=True, max_length=64, padding=True, return_tensors="pt")
        self._model = transformers.BertModel(transformers.BertConfig()).to(device, precision).eval()
        self._threads = torch.get_num_threads()
        self._pass(["warming up"] * 32)

    def batched(self, texts: Sequence[str], size: int = 32) -> float:
        """Milliseconds a message, in length-sorted batches."""
        ordered = sorted(texts, key=lambda text: self._tokenize(text)["input_ids"].numel())
        return sum(self._pass(ordered[at : at + size]) for at in range(0, len(texts), size)) / len(texts)

    def singly(self, texts: Sequence[str]) -> float:
        """The median, in milliseconds."""
        return statistics.median(self._pass([text]) for text in texts)

    @torch.inference_mode()
    def _pass(self, texts: Sequence[str]) -> float:
        # Loading Unbraid's model leaves PyTorch one thread.
        threads = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        took = milliseconds(
            lambda: self._model(**self._tokenize(texts).to(self._model.device)).pooler_output.cpu()
        )
        torch.set_num_threads(threads)
        return took
