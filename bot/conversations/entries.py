"""A message together with its label."""

import re
from typing import NamedTuple

from bot.events import Posted
from disentangle import Intent, Label, Message

_PERSONAL = re.compile(r"\?(?:\s|$)|\b(?:i|my|me|we|our|any(?:one|body))\b", re.IGNORECASE)


class Entry(NamedTuple):
    event: Posted
    label: Label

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
