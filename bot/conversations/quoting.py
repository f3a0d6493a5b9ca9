"""Makes one readable line out of a message. The result is plain text, for a renderer to escape."""

import re
from collections.abc import Collection, Mapping
from xml.sax.saxutils import unescape

from bot.events import FILE_PLATFORM, MENTION, Posted

QUOTE_LENGTH = 200
CODE = "[code]"

_READ_LENGTH = 4000
_NAME_LENGTH = 40
_NOBODY = "someone"
_CODE_BLOCK = re.compile(r"```(.*?)(?:```|$)", re.DOTALL)
_SHORT_CODE = 60
_BRACKETED_LINK = re.compile(r"<((?:https?://|mailto:)[^\s<>|]+)(?:\|([^<>]*))?>")
_QUOTED_LINE = re.compile(r"^>.*\n", re.MULTILINE)
# Control codes would drive a terminal, and direction overrides would reorder what follows the quote.
_BLANKS = re.compile("[\\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    cut = text[: length - 1]
    # Scripts without spaces have no word to stop at.
    return (cut.rpartition(" ")[0] if " " in cut[length // 2 :] else cut).rstrip(" ,.:;") + "…"


class Names:
    """What to call people. Those who opted out are never named."""

    def __init__(self, known: Mapping[str, str | None], hidden: Collection[str] = ()) -> None:
        self._known, self._hidden = known, hidden

    def of(self, user: str) -> str:
        name = "" if user in self._hidden else self._known.get(user) or user.removeprefix("@")
        return shortened(one_line(name), _NAME_LENGTH) or _NOBODY

    def resolve(self, text: str) -> str:
        text = MENTION.sub(lambda mention: "@" + self.of(mention[1]), text)
        for user in (user for user in self._hidden if user in text):
            text = re.sub(rf"(?<!\w){re.escape(user)}(?!\w)", _NOBODY, text)
        return text


def plain(event: Posted, names: Names) -> str:
    text = _BRACKETED_LINK.sub(lambda link: link[2] or link[1], event.message.text[:_READ_LENGTH])
    text = names.resolve(text)
    if event.channel.platform == FILE_PLATFORM:
        # No adapter has decoded these, and chat archives commonly keep them.
        text = unescape(text)
    text = _CODE_BLOCK.sub(lambda code: f" `{code[1].strip()}` " if _is_short(code[1]) else f" {CODE} ", text)
    return one_line(_QUOTED_LINE.sub("", text)) or one_line(text)


def _is_short(code: str) -> bool:
    return 0 < len(code.strip()) <= _SHORT_CODE and "\n" not in code.strip()
