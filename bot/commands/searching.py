"""Finds conversations by their words, and earlier questions by their meaning."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from bot.conversations.archive import Archive
from bot.conversations.conversation import Conversation
from bot.models import LazyModels
from bot.store import search
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.search import Hit

MOST_QUESTIONS = 10_000
"""Compared by meaning, from the newest."""

_MOST_HITS = 60
_MOST_WORDS = 12
_MODEL_SECONDS = 30
_TERM = re.compile(r'["“]([^"“”]+)["”]|([^\s"“”]+)')


class Searcher:
    def __init__(self, database: Database, archive: Archive, models: LazyModels) -> None:
        self._database, self._archive, self._models = database, archive, models

    async def search(self, among: list[Channel], query: str) -> tuple[list[Conversation], list[str]]:
        """Questions that mean the same come first, then other conversations that have every word."""
        terms = [phrase or word.rstrip("?!,") or word for phrase, word in _TERM.findall(query)][:_MOST_WORDS]
        worded, alike = await asyncio.gather(
            self._database.read(search.with_words, among, terms or [query], _MOST_HITS),
            self._alike(among, query),
        )
        notes = ["I could only search by words just now."] * (alike is None)
        notes += ["Older matches are left out; more words narrow the search."] * (len(worded) == _MOST_HITS)
        return await self._database.read(self._holding, among, (alike or []) + worded), notes

    async def _alike(self, among: list[Channel], query: str) -> list[Hit] | None:
        try:
            models = await asyncio.wait_for(asyncio.shield(self._models()), _MODEL_SECONDS)
        except TimeoutError:
            return None
        # One person's channels are all in one workspace.
        model = models.of(among[0].key) if among else models.general
        hits, vectors = await self._database.read(
            search.questions, among, model.encoder.version, MOST_QUESTIONS
        )
        ranked = await asyncio.to_thread(model.alike, query, vectors)
        return [hits[index] for index in ranked]

    def _holding(
        self, connection: Connection, among: list[Channel], hits: Sequence[Hit]
    ) -> list[Conversation]:
        ranks: defaultdict[int, dict[str, int]] = defaultdict(dict)
        for rank, hit in enumerate(hits):
            ranks[hit.channel_id].setdefault(hit.id, rank)
        found = {
            each: min(ranks[channel.id].get(message.id, len(hits)) for message in each.messages)
            for channel in among
            if channel.id in ranks
            for each in self._archive.holding(connection, channel, ranks[channel.id])
        }
        return sorted(found, key=found.__getitem__)
