"""Conversation disentanglement: feed the messages of a channel, get their conversations."""

import os
from typing import TYPE_CHECKING, Any

from disentangle.errors import ModelError
from disentangle.messages import Intent, Label, Message, Status

if TYPE_CHECKING:
    from disentangle.model import Disentangler

# Unless told otherwise before it is imported, ONNX Runtime reports usage to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Disentangler", "Intent", "Label", "Message", "ModelError", "Status"]


def __getattr__(name: str) -> Any:
    # Lets programs use the plain types without the seconds that importing PyTorch takes.
    if name == "Disentangler":
        from disentangle.model import Disentangler

        return Disentangler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
