"""Chooses each message's candidate parents, and describes every such pair."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from disentangle.observer import NOBODY, Observation
from disentangle.parts import Part
from disentangle.window import Window

CANDIDATES = 32
"""The first is always the message itself, which stands for starting a conversation."""

LOOKAHEAD = 32
"""How many later messages a settled label takes into account."""


class Pairs(NamedTuple):
    """The features of a message and one of its candidates."""

    itself: np.ndarray
    distance: np.ndarray
    adjacent: np.ndarray
    in_thread: np.ndarray
    has_thread: np.ndarray
    same_speaker: np.ndarray
    their_turns_since: np.ndarray
    their_last: np.ndarray
    own_turns_since: np.ndarray
    after_own_last: np.ndarray
    mentions_them: np.ndarray
    mentioned_by_them: np.ndarray
    same_addressee: np.ndarray
    has_addressed_them: np.ndarray
    addressed_them_last: np.ndarray
    addressed_by_them: np.ndarray
    addressed_last_by_them: np.ndarray
    their_last_partner: np.ndarray
    gap: np.ndarray
    short_gap: np.ndarray
    relative_gap: np.ndarray
    longest_silence: np.ndarray
    similarity: np.ndarray
    word_overlap: np.ndarray
    word_weight: np.ndarray
    rare_words: np.ndarray


class LaterPairs(NamedTuple):
    """What later messages say about a message and one of its candidates."""

    they_speak_next: np.ndarray
    they_speak_soon: np.ndarray
    will_address_them: np.ndarray
    they_will_address: np.ndarray
    next_own_similarity: np.ndarray
    next_own_word_overlap: np.ndarray


PAIRS_OF = {
    Part.SPEAKER: (*Pairs._fields[5:10], "they_speak_next", "they_speak_soon"),
    Part.MENTION: (*Pairs._fields[10:18], "will_address_them", "they_will_address"),
    Part.TIME: ("gap", "short_gap", "relative_gap", "longest_silence"),
    Part.TOPIC: ("similarity", "next_own_similarity"),
    Part.ENTITY: ("word_overlap", "word_weight", "rare_words", "next_own_word_overlap"),
}


class Features(NamedTuple):
    """The network's input for a block of new messages. Indexes point into their window."""

    vectors: np.ndarray
    traits: np.ndarray
    cues: np.ndarray
    candidates: np.ndarray
    present: np.ndarray
    """Which candidates exist: a young channel has too few."""
    allowed: np.ndarray
    """Which of them a native thread or reply leaves open."""
    pairs: np.ndarray
    later_pairs: np.ndarray | None
    """Only for a settled reading."""
    next_own: np.ndarray | None
    """The speaker's next message, or the message itself if there is none soon."""


class _Links(NamedTuple):
    """Row against column, for the whole window."""

    mentions_them: np.ndarray
    mentioned_by_them: np.ndarray
    known: np.ndarray
    word_overlap: np.ndarray
    distance: np.ndarray


def describe(
    window: Window, observations: Sequence[Observation], vectors: np.ndarray, *, settled: bool
) -> Features:
    links = _links(window)
    candidates, present = _choose(window, links)
    known = np.take_along_axis(links.known, candidates, 1) & present
    native = (window.columns["thread"][window.new] != NOBODY) | known.any(1)
    allowed = np.where(native[:, None], known, present)
    allowed[:, 0] = ~known.any(1)
    later_pairs, next_own = _later_pairs(window, links, candidates) if settled else (None, None)
    return Features(
        vectors=vectors,
        traits=np.array([observation.traits for observation in observations], np.float32),
        cues=np.array([observation.cues for observation in observations]),
        candidates=candidates,
        present=present,
        allowed=allowed,
        pairs=_pairs(window, links, candidates),
        later_pairs=later_pairs,
        next_own=next_own,
    )


def _links(window: Window) -> _Links:
    columns, new = window.columns, window.new
    speakers, addressees, threads = columns["speaker"], columns["addressees"].T.copy(), columns["thread"]
    replied_to = (columns["identity"] == columns["parent"][new, None]) & window.visible
    own_thread = threads[new, None]
    same_thread = ((threads == own_thread) | (columns["identity"] == own_thread)) & (own_thread != NOBODY)
    return _Links(
        mentions_them=(addressees[:, new, None] == speakers).any(0),
        mentioned_by_them=(addressees[:, None] == speakers[new, None]).any(0),
        known=np.where(replied_to.any(1, keepdims=True), replied_to, same_thread & window.visible),
        word_overlap=window.word_weight / (columns["word_norm"][new, None] * columns["word_norm"]),
        distance=_count_since(window.visible & (threads == NOBODY)),
    )


def _count_since(marked: np.ndarray) -> np.ndarray:
    """How many marked cells follow each one in its row."""
    seen = marked.cumsum(1, np.int32)
    counts: np.ndarray = seen[:, -1:] - seen
    return counts


def _choose(window: Window, links: _Links) -> tuple[np.ndarray, np.ndarray]:
    """The nearest messages, where people, topic and native links bring distant ones near."""
    turns = window.spoken_since.astype(np.float32)
    kinship = 1 + 8 * links.word_overlap + window.rare_words + 8 * np.maximum(window.similarity - 0.2, 0)
    remoteness = links.distance / kinship + 3 * np.maximum(turns - 8, 0)
    remoteness += 12 * (window.columns["thread"] != NOBODY)
    personal = window.same_speaker | links.mentions_them | links.mentioned_by_them
    remoteness = np.where(personal, np.minimum(remoteness, 6 + 5 * turns), remoteness)
    # The tiny slope settles ties for the newer message, wherever a block happens to start.
    age = window.columns["position"][window.new, None] - window.columns["position"]
    remoteness = np.where(links.known, -1, remoteness) + 1e-6 * age
    remoteness[~window.visible] = np.inf
    itself = np.arange(window.new.start, window.new.stop)[:, None]
    count = min(CANDIDATES - 1, remoteness.shape[1])
    nearest = np.argpartition(remoteness, count - 1, axis=1)[:, :count]
    present = np.take_along_axis(window.visible, nearest, 1)
    return np.hstack([itself, np.where(present, nearest, itself)]), np.insert(present, 0, True, axis=1)


def _pairs(window: Window, links: _Links, candidates: np.ndarray) -> np.ndarray:
    columns, new = window.columns, window.new
    cells = candidates + len(columns["position"]) * np.arange(len(candidates))[:, None]
    me, them = columns["speaker"][new, None], columns["speaker"][candidates]
    addressee = columns["addressees"][:, 0]
    addressed = columns["addressed_lately"][new, :, None] == them[:, None]
    addressed_by = columns["addressed_lately_by"][new, :, None] == them[:, None]
    seconds = np.maximum(columns["time"][new, None] - columns["time"][candidates], 0)
    gap = np.log1p(seconds / 30) / 4
    silences = np.where(window.visible, columns["silence"], 0)
    later_silences = np.hstack([silences[:, 1:], columns["silence"][new, None]])
    longest_silence = np.maximum.accumulate(later_silences[:, ::-1], axis=1)[:, ::-1]
    distance, turns = links.distance.take(cells), window.spoken_since.take(cells)
    own_turns = _count_since(window.same_speaker & window.visible).take(cells)
    threads = np.where(window.visible, columns["thread"], NOBODY)[:, columns["thread"] != NOBODY]
    pairs = Pairs(
        itself=np.zeros(candidates.shape),
        distance=np.log1p(distance) / 2,
        adjacent=distance == 0,
        in_thread=columns["thread"][candidates] != NOBODY,
        has_thread=(columns["identity"][candidates][:, :, None] == threads[:, None]).any(2),
        same_speaker=me == them,
        their_turns_since=np.log1p(np.minimum(turns, 40)) / 2,
        their_last=turns == 0,
        own_turns_since=np.log1p(own_turns) / 2,
        after_own_last=own_turns == 0,
        mentions_them=links.mentions_them.take(cells),
        mentioned_by_them=links.mentioned_by_them.take(cells),
        same_addressee=(addressee[candidates] == addressee[new, None]) & (addressee[new, None] != NOBODY),
        has_addressed_them=np.log1p(addressed.sum(1)),
        addressed_them_last=addressed[:, 0],
        addressed_by_them=np.log1p(addressed_by.sum(1)),
        addressed_last_by_them=addressed_by[:, 0],
        their_last_partner=columns["addressed_lately"][candidates, 0] == me,
        gap=gap,
        short_gap=np.exp(-seconds / 60),
        relative_gap=gap - columns["usual_silence"][new, None],
        longest_silence=np.take_along_axis(longest_silence, candidates, 1),
        similarity=5 * window.similarity.take(cells),
        word_overlap=4 * links.word_overlap.take(cells),
        word_weight=np.log1p(window.word_weight.take(cells) / 30),
        rare_words=np.log1p(window.rare_words.take(cells)),
    )
    stacked = np.stack(pairs, axis=-1, dtype=np.float32)
    stacked[:, 0] = [name == "itself" for name in Pairs._fields]
    return stacked


def _later_pairs(window: Window, links: _Links, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows = np.arange(len(candidates))
    ahead = rows[:, None] + np.arange(1, LOOKAHEAD + 1)
    exists, ahead = ahead < len(rows), np.minimum(ahead, rows[-1])
    speakers, addressees = window.columns["speaker"][window.new], window.columns["addressees"][window.new, 0]
    later_speakers = np.where(exists, speakers[ahead], NOBODY)
    them = window.columns["speaker"][candidates][:, :, None]
    by_them, by_me = later_speakers[:, None] == them, later_speakers == speakers[:, None]
    to_them, to_me = addressees[ahead][:, None] == them, addressees[ahead] == speakers[:, None]
    speaks_again = by_me.any(1)
    next_own = np.where(speaks_again, ahead[rows, by_me.argmax(1)], rows)
    later = LaterPairs(
        they_speak_next=by_them[:, :, 0],
        they_speak_soon=_soon(by_them),
        will_address_them=_soon(to_them & by_me[:, None]),
        they_will_address=_soon(by_them & to_me[:, None]),
        next_own_similarity=5 * window.similarity[next_own[:, None], candidates] * speaks_again[:, None],
        next_own_word_overlap=4 * links.word_overlap[next_own[:, None], candidates] * speaks_again[:, None],
    )
    return np.stack(later, axis=-1, dtype=np.float32), next_own + window.new.start


def _soon(happens: np.ndarray) -> np.ndarray:
    """How much something happens in the next messages, the nearer ones counting more."""
    return np.log1p((happens * 0.93 ** np.arange(LOOKAHEAD, dtype=np.float32)).sum(-1))  # type: ignore[no-any-return]
