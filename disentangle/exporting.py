"""Derives ONNX graphs from PyTorch modules."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import torch


def exported(module: torch.nn.Module, example: Sequence[np.ndarray], *, varying_axis: int) -> onnx.ModelProto:
    """The graph takes arrays like the example's, with any one length along that axis."""
    inputs, shapes = tuple(map(torch.from_numpy, example)), torch.export.ShapesCollection()
    for tensor in inputs:
        shapes[tensor] = {varying_axis: torch.export.Dim.DYNAMIC}
    with without_advice(), torch.no_grad():
        program = torch.onnx.export(
            module, inputs, dynamic_shapes=shapes.dynamic_shapes(module, inputs), verbose=False
        )
    assert program is not None
    return program.model_proto


@contextmanager
def without_advice() -> Iterator[None]:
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
