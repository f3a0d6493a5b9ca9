"""Reads a channel one message at a time and notes what the model needs to know about each."""

import math
import re
from collections import deque
from typing import NamedTuple

from disentangle.cues import cues_of
from disentangle.forking import Forkable
from disentangle.lexicon import Lexicon, checksum
from disentangle.mentions import Roster, person
from disentangle.messages import Message
from disentangle.parts import Part
from disentangle.reach import Reach
from disentangle.word_index import SharedWord, WordIndex

NOBODY = -1
"""Fills the places of absent people, threads and parents."""

_ADDRESSEES = 3
_PARTNERS = 6
_PARTNER_MEMORY = 200
_RECENT = 24
_KNOWN_SPEAKERS = 512
_MAX_CHARACTERS = 4000
_LONG_SILENCE = 7 * 24 * 3600.0

_CODE_BLOCK = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_LINK = re.compile(r"<https?://[^\s<>|]*(?:\|[^<>]*)?>|https?://\S+")
_ESCAPE = re.compile(r"&(?:lt|gt|amp);")
_SURROGATE = re.compile("[\ud800-\udfff]")


class Traits(NamedTuple):
    """The features of a message by itself."""

    asks: float
    ends_asking: float
    command: float
    link: float
    code: float
    quotes: float
    capitalised: float
    length: float
    native_reply: float
    opens_with_mention: float
    mentions: float
    newcomer: float
    just_joined: float
    continues: float
    activity: float
    crowd: float
    partners: float
    awaited: float
    own_silence: float
    silence: float
    usual_silence: float


TRAITS_OF = {
    Part.MENTION: ("opens_with_mention", "mentions", "partners", "awaited"),
    Part.SPEAKER: ("newcomer", "just_joined", "continues", "activity", "crowd"),
    Part.TIME: ("own_silence", "silence", "usual_silence"),
}


class Facts(NamedTuple):
    """What a message is compared with others by."""

    position: int
    time: float
    silence: float
    usual_silence: float
    speaker: int
    addressees: list[int]
    addressed_lately: list[int]
    addressed_lately_by: list[int]
    identity: int
    thread: int
    parent: int
    word_norm: float


class Observation(NamedTuple):
    message: Message
    text: str
    """As written, but of bounded length."""
    prose: str
    """The text as the encoder reads it."""
    traits: Traits
    facts: Facts
    shared_words: list[SharedWord]
    pushed_out: list[int]
    cues: list[int]


_Partners = tuple[tuple[int, int], ...]
"""People, each with the position of the message that linked them, the newest first."""


class _Speaker(NamedTuple):
    last_spoke: float = -math.inf
    just_joined: bool = False
    awaited: bool = False
    """Someone has addressed them since they last spoke."""
    addressed: _Partners = ()
    addressed_by: _Partners = ()


def scaled_time(seconds: float) -> float:
    return math.log1p(min(max(seconds, 0), _LONG_SILENCE) / 30) / 4


class Observer(Forkable):
    """Its memory is bounded, however long the channel."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._roster = Roster(lexicon)
        self._words = WordIndex(lexicon)
        self._reach = Reach()
        self._lexicon = lexicon
        self._speakers: dict[int, _Speaker] = {}
        self._recent_speakers: deque[int] = deque(maxlen=_RECENT)
        self._recent_silences: deque[float] = deque(maxlen=_RECENT)
        self._last_time = -math.inf
        self._position = 0

    def observe(self, message: Message) -> Observation | None:
        """System messages only make a name known."""
        self._roster.meet(message)
        who = person(message.user)
        speaker = self._speaker(who)
        if message.system:
            self._speakers[who] = speaker._replace(just_joined=True)
            return None
        self._position += 1
        time = message.time.timestamp()
        text = _SURROGATE.sub(" ", message.text[:_MAX_CHARACTERS]).strip()
        prose, code_blocks = _CODE_BLOCK.subn(" code ", text)
        prose, links = _LINK.subn(" link ", prose)
        mentions = self._roster.find(prose)
        prose = _ESCAPE.sub(" ", mentions.text).strip()
        addressees = [someone for someone in mentions.people if someone != who][:_ADDRESSEES]
        silence = scaled_time(time - self._last_time)
        usual_silence = (sum(self._recent_silences) + 0.5) / (len(self._recent_silences) + 1)
        traits = Traits(
            asks="?" in prose,
            ends_asking=prose.endswith("?"),
            command=prose.startswith("!"),
            link=links > 0,
            code=code_blocks > 0 or "`" in prose,
            quotes=text.startswith((">", "&gt;")),
            capitalised=prose[:1].isupper(),
            length=math.log1p(len(prose)) / 2 - 2,
            native_reply=message.replies_in_thread or message.reply_to is not None,
            opens_with_mention=mentions.opens,
            mentions=bool(addressees),
            newcomer=time - speaker.last_spoke > _LONG_SILENCE,
            just_joined=speaker.just_joined,
            continues=bool(self._recent_speakers) and self._recent_speakers[-1] == who,
            activity=math.log1p(self._recent_speakers.count(who)) / 2,
            crowd=math.log1p(len(set(self._recent_speakers))) - 2,
            partners=math.log1p(len({someone for _, someone in speaker.addressed})),
            awaited=speaker.awaited,
            own_silence=scaled_time(time - speaker.last_spoke),
            silence=silence,
            usual_silence=usual_silence,
        )
        # Words in code and links count too: a shared identifier is strong evidence.
        shared_words, word_norm = self._words.add(
            self._position, f"{prose} {text}" if code_blocks or links else prose
        )
        facts = Facts(
            position=self._position,
            time=time,
            silence=0 if message.replies_in_thread else silence,
            usual_silence=usual_silence,
            speaker=who,
            addressees=_padded(addressees, _ADDRESSEES),
            addressed_lately=self._lately(speaker.addressed),
            addressed_lately_by=self._lately(speaker.addressed_by),
            identity=checksum(message.id),
            thread=checksum(message.thread) if message.thread and message.replies_in_thread else NOBODY,
            parent=checksum(message.reply_to) if message.reply_to else NOBODY,
            word_norm=word_norm,
        )
        self._remember(facts, speaker, addressees)
        pushed_out = self._reach.admit(self._position, who, in_thread=message.replies_in_thread)
        for position in pushed_out:
            self._words.remove(position)
        return Observation(
            message, text, prose, traits, facts, shared_words, pushed_out, cues_of(prose, self._lexicon)
        )

    def _remember(self, facts: Facts, speaker: _Speaker, addressees: list[int]) -> None:
        addressed = speaker.addressed
        for someone in addressees:
            addressed, other = ((facts.position, someone), *addressed)[:_PARTNERS], self._speaker(someone)
            addressed_by = ((facts.position, facts.speaker), *other.addressed_by)[:_PARTNERS]
            self._speakers[someone] = other._replace(awaited=True, addressed_by=addressed_by)
        self._speakers[facts.speaker] = _Speaker(facts.time, False, False, addressed, speaker.addressed_by)
        if facts.thread == NOBODY:
            self._last_time = facts.time
            self._recent_speakers.append(facts.speaker)
            self._recent_silences.append(facts.silence)

    def _speaker(self, who: int) -> _Speaker:
        speaker = self._speakers.pop(who) if who in self._speakers else _Speaker()
        self._speakers[who] = speaker
        if len(self._speakers) > _KNOWN_SPEAKERS:
            del self._speakers[next(iter(self._speakers))]
        return speaker

    def _lately(self, partners: _Partners) -> list[int]:
        since = self._position - _PARTNER_MEMORY
        return _padded([someone for position, someone in partners if position > since], _PARTNERS)


def _padded(people: list[int], length: int) -> list[int]:
    return people + [NOBODY] * (length - len(people))
