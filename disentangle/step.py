"""The network for one new message each of any number of channels, in shapes that never change.

Read like this, the network is hundreds of tiny operations, and calling each from Python would take ten
times as long as the arithmetic. So it runs as one compiled graph.
"""

import hashlib
import shutil
import time
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from disentangle.choices import Choices
from disentangle.cues import CUED_WORDS
from disentangle.features import CANDIDATES, Pairs
from disentangle.memory import Recalled
from disentangle.messages import VECTOR_TYPE
from disentangle.network import Network
from disentangle.observer import Traits
from disentangle.reach import REACH
from disentangle.runtimes import DeviceRuntime, OnnxRuntime, Runtime, cached

# A graph follows from the code as much as from the weights.
_CODE = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).digest()
_CACHED_SECONDS = 30 * 24 * 3600

_Array = TypeVar("_Array", np.ndarray, Tensor)


class Question(NamedTuple, Generic[_Array]):
    """A message's `Features`, and its candidates as `Recalled` has them, layer by layer."""

    vectors: _Array
    traits: _Array
    cues: _Array
    present: _Array
    allowed: _Array
    pairs: _Array
    slots: _Array
    states: _Array
    starts: _Array
    together: _Array


class Answer(NamedTuple, Generic[_Array]):
    """The last layer's `Verdict`, and what each layer will remember of the message."""

    columns: _Array
    chances: _Array
    links: _Array
    intents: _Array
    states: _Array
    starts: _Array
    together: _Array


class Step(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.eval()

    def forward(self, *arrays: Tensor) -> tuple[Tensor, ...]:
        asked = Question(*arrays)
        candidates = torch.arange(asked.slots.numel(), device=asked.slots.device).view(-1, CANDIDATES)
        # The screen has states alone, and ignores the rest.
        pasts = [
            Recalled(states, asked.starts[:, layer - 1], asked.together[:, layer - 1], asked.slots)
            for layer, states in enumerate(asked.states.unbind(1))
        ]
        everyone = Choices(candidates, asked.present, asked.allowed, asked.pairs)
        output = self.network.read(asked.vectors, asked.traits, asked.cues, everyone, pasts)
        chosen, chances, links, intents = self.network.verdict(output)
        return Answer(
            chosen - candidates[:, :1],
            chances,
            links,
            intents,
            torch.stack([memory.states[:, 0] for memory in output.memories], 1).half(),
            torch.stack([memory.starts[:, 0] for memory in output.memories[1:]], 1),
            torch.cat([memory.together for memory in output.memories[1:]], 1).half(),
        )[:]


def compile_step(network: Network) -> Runtime:
    """For a CPU, this takes some seconds the first time that a model is used."""
    if network.device.type != "cpu":
        return DeviceRuntime(Step(network), network.device)

    def export(folder: Path) -> None:
        from disentangle.exporting import exported

        # Exporting swaps a module's weights for stand-ins, which another thread must never meet.
        graph = exported(Step(deepcopy(network)), _example(network), varying_axis=0)
        (folder / "step.onnx").write_bytes(graph.SerializeToString())
        for older in folder.parents[1].glob("*/step.onnx"):
            with suppress(OSError):
                if time.time() - older.stat().st_mtime > _CACHED_SECONDS:
                    shutil.rmtree(older.parent)

    return OnnxRuntime(cached("the model", f"steps/{_fingerprint(network)}", export) / "step.onnx")


def _fingerprint(network: Network) -> str:
    parts = _CODE, network.config.model_dump_json().encode(), safetensors.torch.save(network.state_dict())
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _example(network: Network) -> Question[np.ndarray]:
    config = network.config

    def ones(kind: str, *shape: int) -> np.ndarray:
        return np.ones((5, *shape), kind)

    return Question(
        vectors=ones(VECTOR_TYPE, 2 * config.text_width),
        traits=ones("float32", len(Traits._fields)),
        cues=ones("int64", CUED_WORDS),
        present=ones("bool", CANDIDATES),
        allowed=ones("bool", CANDIDATES),
        pairs=ones("float32", CANDIDATES, len(Pairs._fields)),
        slots=ones("int64", CANDIDATES),
        states=ones("float16", config.live_layers + 1, CANDIDATES, config.width),
        starts=ones("float32", config.live_layers, CANDIDATES),
        together=ones("float16", config.live_layers, CANDIDATES, REACH),
    )
