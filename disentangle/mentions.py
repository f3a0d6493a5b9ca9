"""Finds whom a message addresses."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from disentangle.forking import Forkable
from disentangle.lexicon import CACHED_WORDS, Lexicon, checksum
from disentangle.messages import Message

_START, _BARE = r"(?<![\w/.])", r"[\w\[\]\\^{}|`-]+(?:\.\w+)*"
_WORD = re.compile(_START + _BARE)
_NAME = re.compile(rf"<@(?P<tagged>[^<>\n]{{1,80}})>|{_START}(?P<at>@)?(?P<bare>{_BARE})")
_DECORATION = "_[]\\^{}|`-"
_AFTER_ADDRESS = " \t\n:,;>-"
_PLACEHOLDER = "someone"
_KNOWN_NAMES = 1024
_PREFIX_NAMES = 64
_MIN_BARE_LENGTH = 3


def person(user: str) -> int:
    return checksum(user.casefold())


class Mentions(NamedTuple):
    people: list[int]
    opens: bool
    """Whether the text opened with one."""
    text: str
    """Without its opening mentions, and with a placeholder for the others."""


class Roster(Forkable):
    """The names that a channel has seen lately."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._people: dict[str, int] = {}

    def meet(self, message: Message) -> None:
        first_name, who = (message.user_name or message.user).partition(" ")[0], person(message.user)
        for key in (_key(first_name), _key(message.user)):
            self._people.pop(key, None)
            self._people[key] = who
        while len(self._people) > _KNOWN_NAMES:
            del self._people[next(iter(self._people))]

    def find(self, text: str) -> Mentions:
        people, kept, end, opens = [], "", 0, False
        # Most messages can name someone only by a short form, and that counts only as the first word.
        plain = "@" not in text and self._people.keys().isdisjoint(map(_key, _WORD.findall(text)))
        for match in islice(_NAME.finditer(text), 1 if plain else None):
            named = self._named(match)
            if named is None:
                continue
            people.append(named)
            before, end = text[end : match.start()], match.end()
            if kept or before.strip(_AFTER_ADDRESS):
                kept += before + _PLACEHOLDER
            else:
                opens = True
        kept += text[end:]
        return Mentions(list(dict.fromkeys(people)), opens, kept.lstrip(_AFTER_ADDRESS) if opens else kept)

    def _named(self, match: re.Match[str]) -> int | None:
        name = match["tagged"] or match["bare"]
        key = _key(name)
        known = self._people.get(key)
        if match["tagged"] or match["at"]:
            return person(name) if known is None else known
        first = match.start() == 0
        if known is None and not first:
            return None
        if known is not None and first and match.string.startswith((":", ","), match.end()):
            return known
        if len(key) < _MIN_BARE_LENGTH or self._lexicon.is_common(key):
            return None
        if known is not None:
            return known
        recent = islice(reversed(self._people.items()), _PREFIX_NAMES)
        return next((someone for name, someone in recent if name.startswith(key)), None)


@lru_cache(CACHED_WORDS)
def _key(name: str) -> str:
    return name.casefold().strip(_DECORATION) or name
