"""A message together with its label."""

from typing import NamedTuple

from bot.events import Posted
from disentangle import Label, Message


class Entry(NamedTuple):
    event: Posted
    label: Label

    @property
    def message(self) -> Message:
        return self.event.message
