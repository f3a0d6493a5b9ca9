"""Conversation disentanglement: feed the messages of a channel, get their conversations."""

from typing import TYPE_CHECKING, Any

from disentangle.errors import ModelError
from disentangle.messages import Intent, Label, Message

if TYPE_CHECKING:
    from disentangle.model import Disentangler

__all__ = ["Disentangler", "Intent", "Label", "Message", "ModelError"]


def __getattr__(name: str) -> Any:
    # Lets programs use the plain types without the seconds that importing PyTorch takes.
    if name == "Disentangler":
        from disentangle.model import Disentangler

        return Disentangler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
