"""A message together with its label, and with what people have corrected."""

import re
from datetime import datetime
from typing import NamedTuple

from bot.events import Posted
from disentangle import Intent, Label, Message, Status

_PERSONAL = re.compile(r"\?(?:\s|$)|\b(?:i|my|me|we|our|any(?:one|body))\b", re.IGNORECASE)


class Ruling(NamedTuple):
    """A person's word on the status of the conversation that a message is in."""

    status: Status
    author: str
    time: datetime


class Entry(NamedTuple):
    event: Posted
    label: Label
    placed_by: str | None = None
    """Who fixed it in its conversation, if anyone did."""
    ruling: Ruling | None = None
    position: int = 0
    """Among the messages that were read with it, where times alone can tie."""

    @property
    def message(self) -> Message:
        return self.event.message

    @property
    def has_substance(self) -> bool:
        return self.label.intent not in (Intent.OTHER, Intent.FEEDBACK)

    @property
    def is_notice(self) -> bool:
        """A bot's own words. Bridges post as bots too, but their people ask, or speak of themselves."""
        return self.event.from_bot and not _PERSONAL.search(self.message.text)
