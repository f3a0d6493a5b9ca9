"""Makes a short title out of a message's own words."""

import re
from collections.abc import Collection
from dataclasses import replace

from bot.conversations.quoting import CODE, Names, one_line, plain, shortened
from bot.events import MENTION, Posted

TITLE_LENGTH = 110

_FULL_QUESTION = 40
_FULL_STATEMENT = 45
_LINK = re.compile(r"\(?https?://(?:www\.)?([^\s/?#)>]+)[^\s)>]*\)?")
_EMOJI_NAME = re.compile(r"(?<![\d:]):[a-z+][a-z0-9_+-]*:(?::skin-tone-\d:)?(?![\w:])")
_OPENING = re.compile(
    r"""(?:(?:@[^\s,:!?]+|[•*-](?=\ )
          |(?:hi+|hey+|hello+|hiya|howdy|greetings|yo|(?:good\ )?(?:morning|afternoon|evening))
           (?:,?\ (?:all|everyone|everybody|folks|guys|people|team|there|friends|y'?all|again))?
           (?![\w'’-]|\ world)(?:\ \w+(?=[,!]))?
          |(?:i\ have\ |i've\ got\ |got\ )?(?:an?\ |one\ more\ )?
           (?:(?:quick|noob|newbie|beginner|dumb|silly|stupid|another|random|general)\ )*
           (?:question|q|one)(?=[:,.])
          |(?:so|ok(?:ay)?|also|btw|hm+|um+|well|anyway|guys|folks|sorry)(?=[,.…])|so(?=\ i\b)|btw\b
        )[\s,.:;!…—–-]*)+""",
    re.IGNORECASE | re.VERBOSE,
)
_ADDRESS = re.compile(r"([^\s:,]{2,40})[:,]\s+")
# Stands in for the spaces of a mentioned name, so that the name goes as one word.
_GLUE = "\ue000"
_CLOSING = re.compile(
    rf"(?:(?:\bcc:? )?@[^\s,:!?]+|{re.escape(CODE)}"
    r"|(?<=[.?!] )(?:thanks|thank you|tia)(?: in advance)?[.!]*)[\s,]*$",
    re.IGNORECASE,
)
_AT = re.compile(r"(?<![\w`])@(?=\w)")
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?<!\betc\.)(?<=[.?!])\s+")
_POINTS_BACK = re.compile(
    r"^(?:or|and|but|if (?:so|not))\b|\b(?:this|these|those|them|above|below|help|wrong|missing"
    r"|else|ideas?|suggestions?|(?:do|of|for|about|with|is|would|does|\w+ing) (?:that|it)(?! possible))\b",
    re.IGNORECASE,
)
_ORDINARY_START = re.compile(r"[a-z]+(?:['’][a-z]+)?[ ,?]")


def title(event: Posted, names: Names, speakers: Collection[str]) -> str:
    """Without greeting, addressees, links and code; if that is too long, preferably its question.

    `speakers` are names, in lower case, that the message may open with.
    """
    tagged = MENTION.sub(
        lambda found: "@" + names.of(found[1]).replace(" ", _GLUE), event.message.text[:4000]
    )
    text = plain(replace(event, message=replace(event.message, text=tagged)), names)
    hosts = _LINK.findall(text)
    if (address := _ADDRESS.match(text)) and address[1].casefold() in speakers:
        text = text[address.end() :]
    if hosts and not _has_words(_LINK.sub("", text)):
        return shortened(f"A link to {hosts[0]}", TITLE_LENGTH)
    text = _LINK.sub(r"[\1]", text)
    text = _if_words(one_line(_EMOJI_NAME.sub(" ", text)), text)
    if opening := _OPENING.match(text):
        text = _if_words(text[opening.end() :], text)
    text = _AT.sub("", _if_words(_CLOSING.sub("", text).rstrip(" ,:"), text)).replace(_GLUE, " ")
    if len(text) > TITLE_LENGTH:
        text = _gist(text)
    if _ORDINARY_START.match(text):
        text = text[0].upper() + text[1:]
    return shortened(text, TITLE_LENGTH) or "(no text)"


def _gist(text: str) -> str:
    sentences = _SENTENCE_END.split(text)
    question = next(filter(_stands_alone, sentences), None)
    return question or (sentences[0] if len(sentences[0]) >= _FULL_STATEMENT and "?" not in text else text)


def _stands_alone(sentence: str) -> bool:
    """A question that can be understood without the sentences around it."""
    return sentence.endswith("?") and len(sentence) >= _FULL_QUESTION and not _POINTS_BACK.search(sentence)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _if_words(shorter: str, text: str) -> str:
    return shorter if _has_words(shorter) else text
