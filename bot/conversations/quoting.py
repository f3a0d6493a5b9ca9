"""Makes one readable line out of a message. The result is plain text, for a renderer to escape."""

import re
from collections.abc import Mapping
from xml.sax.saxutils import unescape

from bot.events import FILE_PLATFORM, MENTION, Posted

TITLE_LENGTH = 120
QUOTE_LENGTH = 200

_READ_LENGTH = 4000
_CODE = "[code]"
_CODE_BLOCK = re.compile(r"```(.*?)(?:```|$)", re.DOTALL)
_SHORT_CODE = 60
_BRACKETED_LINK = re.compile(r"<((?:https?://|mailto:)[^\s<>|]+)(?:\|([^<>]*))?>")
_LINK = re.compile(r"https?://(?:www\.)?([^\s/?#)]+)[^\s)]*")
_QUOTED_LINE = re.compile(r"^>.*\n", re.MULTILINE)
# Control codes would drive a terminal, and direction overrides would reorder what follows the quote.
_BLANKS = re.compile("[\\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_OPENING = re.compile(
    r"""(?:(?:@[\w.-]+
          |(?:hi+|hey+|hello+|hiya|howdy|greetings|(?:good\ )?(?:morning|afternoon|evening))
           (?:,?\ (?:all|everyone|everybody|folks|guys|people|team|there|friends|y'all))?(?![\w'’-]|\ world)
          |(?:a\ )?(?:quick|noob|newbie|dumb|silly|stupid|another)\ question(?=[:,.])
          |:[a-z_]+:
        )[\s,.:;!—–-]*)+""",
    re.IGNORECASE | re.VERBOSE,
)
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.?!])\s+")
_FULL_QUESTION = 45
_POINTS_BACK = re.compile(
    r"\b(?:this|these|those|them|above|below|help|wrong"
    r"|(?:do|of|for|about|with|is) (?:that|it)(?! possible))\b",
    re.IGNORECASE,
)


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    cut = text[: length - 1]
    # Scripts without spaces have no word to stop at.
    return (cut.rpartition(" ")[0] if " " in cut[length // 2 :] else cut).rstrip(" ,.:;") + "…"


def quote(event: Posted, names: Mapping[str, str]) -> str:
    return shortened(_plain(event, names), QUOTE_LENGTH)


def title(event: Posted, names: Mapping[str, str]) -> str:
    """The message without greeting and addressees; if that is too long, preferably its question."""
    text = _LINK.sub(r"[\1]", _plain(event, names))
    if (opening := _OPENING.match(text)) and any(map(str.isalnum, text[opening.end() :])):
        text = text[opening.end() :]
    if len(text) > TITLE_LENGTH:
        sentences = _SENTENCE_END.split(text)
        questions = (s for s in sentences if _stands_alone(s))
        text = next(questions, text)
    return shortened(text, TITLE_LENGTH) or "(no text)"


def _plain(event: Posted, names: Mapping[str, str]) -> str:
    text = _BRACKETED_LINK.sub(lambda link: link[2] or link[1], event.message.text[:_READ_LENGTH])
    text = MENTION.sub(lambda mention: "@" + names.get(mention[1], mention[1]), text)
    if event.channel.platform == FILE_PLATFORM:
        # No adapter has decoded these, and chat archives commonly keep them.
        text = unescape(text)
    text = _CODE_BLOCK.sub(
        lambda code: f" `{code[1].strip()}` " if _is_short(code[1]) else f" {_CODE} ", text
    )
    return one_line(_QUOTED_LINE.sub("", text)) or one_line(text)


def _stands_alone(sentence: str) -> bool:
    """A question that can be understood without the sentences around it."""
    return sentence.endswith("?") and len(sentence) >= _FULL_QUESTION and not _POINTS_BACK.search(sentence)


def _is_short(code: str) -> bool:
    return 0 < len(code.strip()) <= _SHORT_CODE and "\n" not in code.strip()
