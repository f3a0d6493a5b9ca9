"""Where a module runs: on ONNX Runtime for a CPU, as CUDA graphs, or as it is."""

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock
from typing import NamedTuple

import numpy as np
import onnxruntime
import torch
from filelock import FileLock
from platformdirs import user_cache_path
from torch import Tensor

from disentangle.errors import ModelError

log = logging.getLogger(__name__)

Runtime = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
"""Each array has a row for each message. Several threads may call it at once."""

_GPUS = ("cuda", "mps")
_MOST_ROWS = 256
_GPU_TURN = Lock()


def choose_device(name: str = "auto") -> torch.device:
    present = (kind for kind in _GPUS if torch.get_device_module(kind).is_available())
    if name == "auto":
        return torch.device(next(present, "cpu"))
    if (kind := name.partition(":")[0]) in _GPUS and kind not in present:
        raise ModelError(
            f'The device "{name}" was asked for, but PyTorch finds none. Choose "auto" or "cpu".'
        )
    return torch.device(name)


def turn_on(device: torch.device) -> AbstractContextManager[object]:
    """MPS takes one thread at a time, and a CUDA recording must not take in other work."""
    return nullcontext() if device.type == "cpu" else _GPU_TURN


def is_out_of_memory(error: Exception) -> bool:
    """MPS and CUDA's libraries say so only in words."""
    said = str(error) if isinstance(error, RuntimeError) else ""
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        words in said for words in ("out of memory", "ALLOC_FAILED")
    )


def sent(array: np.ndarray, device: torch.device) -> Tensor:
    """CUDA takes its copy at once, so there is no need to wait for the work ahead of it."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def suit_process() -> None:
    """For a process that is there to label, once it has loaded its model."""
    # The encoder has a thread for each core. The network's small steps only lose by waiting for more.
    torch.set_num_threads(1)
    # Otherwise each full collection walks all of PyTorch, and holds everything up for a fifth of a second.
    gc.freeze()


def cached(what: str, name: str, write: Callable[[Path], None]) -> Path:
    """A folder in the user's cache, which `write` fills once. It appears whole or not at all."""
    folder = user_cache_path("unbraid") / name
    if folder.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")), TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.exists():
                log.info("Preparing %s. This happens once.", what)
                (draft := Path(scratch, "draft")).mkdir()
                write(draft)
                draft.rename(folder)
    except OSError as error:
        raise ModelError(f"Cannot prepare {what} in {folder.parent}: {error.strerror}.") from error
    return folder


class OnnxRuntime:
    """Each call takes one core, and leaves Python's other threads free."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            path,
            options,
            providers=["CPUExecutionProvider"],
            # The fused operator is slower than the two that it replaces.
            disabled_optimizers=["SkipLayerNormFusion"],
        )
        self._inputs = [each.name for each in self._session.get_inputs()]

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        results: list[np.ndarray] = self._session.run(None, dict(zip(self._inputs, arrays, strict=True)))
        return results


class _Recording(NamedTuple):
    graph: "torch.cuda.CUDAGraph"
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class DeviceRuntime:
    """On CUDA the module's work is recorded once for each shape, and then replayed in one call."""

    def __init__(self, module: torch.nn.Module, device: torch.device) -> None:
        self._module, self._device = module, device
        self._recordings: dict[tuple[tuple[int, ...], ...], _Recording] = {}

    @torch.inference_mode()
    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        with turn_on(self._device):
            parts = [
                self._run([torch.from_numpy(array[start : start + _MOST_ROWS]) for array in arrays])
                for start in range(0, len(arrays[0]), _MOST_ROWS)
            ]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def _run(self, inputs: list[Tensor]) -> list[np.ndarray]:
        rows = len(inputs[0])
        if self._device.type != "cuda":
            outputs = self._module(*(tensor.to(self._device) for tensor in inputs))
        else:
            # Powers of two keep the shapes few. Spare rows hold zeros or earlier inputs, and are ignored.
            shapes = tuple((1 << (rows - 1).bit_length(), *tensor.shape[1:]) for tensor in inputs)
            if shapes not in self._recordings:
                self._recordings[shapes] = self._record(
                    [t.new_zeros(shape, device=self._device) for t, shape in zip(inputs, shapes, strict=True)]
                )
            graph, places, outputs = self._recordings[shapes]
            for place, tensor in zip(places, inputs, strict=True):
                place[:rows].copy_(tensor, non_blocking=True)
            graph.replay()
        return [tensor[:rows].cpu().numpy() for tensor in outputs]

    def _record(self, inputs: list[Tensor]) -> _Recording:
        with torch.cuda.device(self._device):
            self._module(*inputs)  # Libraries set themselves up on a first run, which cannot be recorded.
            graph = torch.cuda.CUDAGraph()
            # Results are copied out at once, so recordings can share their memory.
            pool = next((each.graph.pool() for each in self._recordings.values()), None)
            with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
                return _Recording(graph, inputs, self._module(*inputs))
