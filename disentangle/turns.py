"""Describes the messages of one conversation, for the judge."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from disentangle.lexicon import words_of
from disentangle.messages import INTENTS, Intent, Label, Message

Labelled = tuple[Message, Label]

_READ_LENGTH = 400
_TELLING_WORD = 4
_PHRASES = {
    "thanks": r"\b(?:thanks?|thankyou|thnx|thanx|thx|tnx|ty|cheers|appreciated?|merci)\b",
    "pleased": r"\b(?:perfect|awesome|great|cool|nice|excellent|sweet|makes sense|got it|i see|a+h+a?|exactly"
    r"|helpful|helped|helps|gotcha)\b|:\+1:|:thumbsup:|👍",
    "works": r"\b(?:(?:that|it|this) (?:worked|works|did it|fixed|solved|was it)|did the trick|works now"
    r"|works (?:fine|great|like|perfectly)|working now|solved|fixed|resolved|figured (?:it |that )?out"
    r"|found (?:it|the)|got it (?:to )?work\w*|never ?mind|nvm|my bad)\b",
    "doubt": r"\b(?:not|no luck|still|but|anyways?|same error|nope|unfortunately)\b|n['’]t\b",
    "will_try": r"\b(?:will|ll|let me|going to|gonna) (?:\w+ )?(?:try|check|look|give|take|have|see|read)\b",
    "no_help": r"^\W*\+1|\b(?:same (?:here|problem|issue)|me too|no idea|no clue|not sure|dunno"
    r"|don['’]?t know)\b",
    "advises": r"\b(?:try|use|using|you (?:can|could|should|need|have to|might|may|want)|just|instead|see"
    r"|check|because|yes|yep|yeah|no)\b",
    "seeks": r"\b(?:any ?(?:one|body)|some ?(?:one|body)|how (?:do|can|to|would|should)|is there|is it"
    r"|can i|help|any idea)\b",
    "trouble": r"\b(?:error|problem|issue|fail\w*|trying|can['’]?t|cannot|doesn['’]?t|won['’]?t|unable"
    r"|need)\b",
    "link": r"https?://",
    "code": r"`|\w\(|\w=|/\w+/",
    "command": r"^!",
    "asks": r"\?(?:\W|$)",
}
_PATTERNS = [re.compile(phrase) for phrase in _PHRASES.values()]
_REACTIONS = [list(_PHRASES).index(name) for name in ("thanks", "pleased", "works", "doubt", "will_try")]
_WORKS = list(_PHRASES).index("works")
_CONTENT = len(_PHRASES) + len(INTENTS) + 2

ALONE_WIDTH = _CONTENT + 10
TOWARDS_WIDTH = 3 * _CONTENT + 2 * len(_REACTIONS) + 20


class Turns(NamedTuple):
    labelled: Sequence[Labelled]
    content: np.ndarray
    """Each message's phrases, intent and length."""
    words: list[set[str]]

    @classmethod
    def of(cls, labelled: Sequence[Labelled]) -> "Turns":
        texts = [message.text[:_READ_LENGTH].casefold() for message, _ in labelled]
        content = [
            [
                *(pattern.search(text) is not None for pattern in _PATTERNS),
                *(label.intent is intent for intent in INTENTS),
                math.log1p(len(text)) - 4,
                min(len(text), 60) / 30 - 1,
            ]
            for text, (_, label) in zip(texts, labelled, strict=True)
        ]
        words = [{word for word in words_of(text) if len(word) >= _TELLING_WORD} for text in texts]
        return cls(labelled, np.array(content, np.float32), words)

    def reports_success(self, index: int) -> bool:
        return bool(self.content[index, _WORKS]) or self.labelled[index][1].intent is Intent.FEEDBACK

    def alone(self) -> np.ndarray:
        """What marks a message as the one that states the request."""
        replies = Counter(label.reply_to for _, label in self.labelled)
        rows, opener, opening, questions, substance, longest = [], self.labelled[0][0].user, True, 0, 0, 0
        for index, (message, label) in enumerate(self.labelled):
            opening = opening and message.user == opener
            following = self.labelled[index + 1 : index + 2]
            rows.append(
                [
                    index == 0,
                    math.log1p(index),
                    message.user == opener,
                    opening,
                    math.log1p(questions),
                    math.log1p(substance),
                    len(message.text) > longest,
                    math.log1p(replies[message.id]),
                    any(later.user == message.user for later, _ in following),
                    any(later.intent is Intent.ORIGINAL_QUESTION for _, later in following),
                ]
            )
            questions += label.intent is Intent.ORIGINAL_QUESTION
            substance += label.intent not in (Intent.OTHER, Intent.FEEDBACK)
            longest = max(longest, len(message.text))
        return np.hstack([self.content, np.array(rows, np.float32)])

    def towards(self, question: int) -> np.ndarray:
        """What part each message plays, given the one that states the request."""
        asked = self.labelled[question][0]
        by_asker = np.array([message.user == asked.user for message, _ in self.labelled])
        is_question = np.arange(len(by_asker)) == question
        roles = [is_question, by_asker & ~is_question, ~by_asker]
        return np.hstack(
            [
                *(self.content * role[:, None] for role in roles),
                self._askers_reactions(by_asker),
                np.array(self._places(question), np.float32),
            ]
        )

    def _askers_reactions(self, by_asker: np.ndarray) -> np.ndarray:
        """How the asker's next message reacts, and how those that reply to this one do."""
        reactions = self.content[:, _REACTIONS]
        following, replying = np.zeros((2, *reactions.shape), np.float32)
        indexes = {message.id: index for index, (message, _) in enumerate(self.labelled)}
        previous = 0
        for index in np.flatnonzero(by_asker).tolist():
            following[previous:index], previous = reactions[index], index
            if (parent := indexes.get(self.labelled[index][1].reply_to or "")) is not None:
                replying[parent] = np.maximum(replying[parent], reactions[index])
        return np.hstack([following, replying])

    def _places(self, question: int) -> list[list[float]]:
        asked, count = self.labelled[question][0], len(self.labelled)
        own = {message.id for message, _ in self.labelled if message.user == asked.user}
        last_own = max(index for index, (message, _) in enumerate(self.labelled) if message.id in own)
        replied_to = {label.reply_to for message, label in self.labelled if message.id in own}
        spoken = Counter(message.user for message, _ in self.labelled)
        offers: Counter[str] = Counter()
        rows, follow_ups, thanked, longest = [], 0, False, 0
        for index, (message, label) in enumerate(self.labelled):
            offered, after = offers.total(), index > question
            rows.append(
                [
                    message.id in own,
                    index < question,
                    math.log1p(max(index - question, 0)),
                    math.log1p(count - 1 - index),
                    index == last_own,
                    index > last_own,
                    offered == 0,
                    math.log1p(offered),
                    math.log1p(offers[message.user]),
                    math.log1p(follow_ups),
                    thanked,
                    len(message.text) > longest,
                    label.reply_to == asked.id,
                    label.reply_to in own,
                    message.id in replied_to,
                    spoken[message.user] / count,
                    math.log1p(len(self.words[index] & self.words[question])) * (index != question),
                    math.log1p(abs((message.time - asked.time).total_seconds()) / 60) / 3,
                    4 * (min(label.confidence, 0.9) - 0.8),
                    len(spoken) == 1,
                ]
            )
            if after and message.id in own:
                follow_ups += bool(offered) and label.intent is Intent.FOLLOW_UP_QUESTION
                thanked = thanked or bool(offered and self.content[index, _REACTIONS[0]])
            elif after and label.intent is Intent.INFORMATION_GIVING:
                offers[message.user] += 1
                longest = max(longest, len(message.text))
        return rows
