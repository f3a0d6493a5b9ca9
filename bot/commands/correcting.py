"""Shows one conversation, and lets its people correct it."""

from dataclasses import replace
from datetime import timedelta

from sqlalchemy import Connection

from bot.commands.access import Access, Caller
from bot.commands.replies import Page, Refused, Untangled
from bot.commands.requests import Correct, Fix, Show
from bot.conversations.archive import Archive
from bot.conversations.conversation import Conversation
from bot.store import corrections
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.history import ids_near
from bot.store.people import note_people, opted_out
from disentangle import Status

PAGE = 15

_MESSAGE_LENGTH = 400
_NEIGHBOURS = 5
_NEARBY_MESSAGES = 60
_RULINGS = {Fix.SOLVED: Status.SOLVED, Fix.NOT_A_QUESTION: Status.NONE, Fix.REOPEN: Status.OPEN}
_DONE = {
    Fix.SOLVED: "Marked as solved.",
    Fix.NOT_A_QUESTION: "Marked as not a question.",
    Fix.REOPEN: "Marked as unanswered.",
    Fix.MOVE: "Moved the message to this conversation.",
    Fix.SPLIT: "Split this off as a conversation of its own.",
    Fix.MERGE: "Merged the two conversations.",
}


class Corrector:
    def __init__(self, database: Database, archive: Archive, access: Access) -> None:
        self._database, self._archive, self._access = database, archive, access

    async def show(self, caller: Caller, request: Show) -> Untangled:
        channel = await self._access.here(caller)
        conversation = await self._database.read(self._find, channel, request.reference)
        page = Page.of(conversation.entries, request.page, PAGE)
        quotes = Page(
            [conversation.quote(entry, _MESSAGE_LENGTH) for entry in page.items], page.number, page.count
        )
        may_correct = await self._may_correct(caller, conversation)
        neighbours = await self._database.read(self._neighbours, channel, conversation) if may_correct else []
        return Untangled(conversation, quotes, may_correct, neighbours)

    async def correct(self, caller: Caller, request: Correct) -> Untangled:
        channel = await self._access.here(caller)
        if not await self._may_correct(
            caller, await self._database.read(self._find, channel, request.reference)
        ):
            raise Refused("Only those who took part in a conversation, and admins, can correct it.")
        anchor = await self._database.write(self._apply, channel, request, caller.user)
        return replace(await self.show(caller, Show(anchor)), note=_DONE[request.fix])

    async def _may_correct(self, caller: Caller, conversation: Conversation) -> bool:
        return caller.user in conversation.speakers or await self._access.is_admin(caller)

    def _apply(self, connection: Connection, channel: Channel, request: Correct, author: str) -> str:
        """Returns a message of the conversation that results."""
        source = self._find(connection, channel, request.reference)
        if author not in opted_out(connection, channel.key):
            note_people(connection, channel.key, {author: None})
        question, ids = source.asked.message.id, [message.id for message in source.messages]
        if request.fix in _RULINGS:
            corrections.rule(connection, channel, question, _RULINGS[request.fix], author)
            return question
        leaving = ids if request.fix is Fix.MERGE else _leaving(source, request)
        if request.fix is Fix.SPLIT:
            key, there = corrections.new_key(), []
        else:
            target = self._find(connection, channel, request.target or "")
            if target.key == source.key:
                raise Refused("That is the same conversation.")
            key, there = target.key, [message.id for message in target.messages]
        # What stays is fixed too, or the model could send it after what left.
        corrections.regroup(
            connection, channel, {source.key: {*ids} - {*leaving}, key: there + leaving}, author
        )
        return leaving[0]

    def _find(self, connection: Connection, channel: Channel, reference: str) -> Conversation:
        conversation = self._archive.find(connection, channel, reference)
        if conversation is None:
            raise Refused("I have no such conversation here. The message may be gone, or not sorted yet.")
        return conversation

    def _neighbours(
        self, connection: Connection, channel: Channel, conversation: Conversation
    ) -> list[Conversation]:
        start, end = conversation.messages[0].time, conversation.last_active

        def distance(other: Conversation) -> tuple[bool, timedelta]:
            return other.minor, max(other.messages[0].time - end, start - other.last_active, timedelta(0))

        nearby = self._archive.holding(
            connection, channel, ids_near(connection, channel, start, _NEARBY_MESSAGES)
        )
        return sorted((other for other in nearby if other.key != conversation.key), key=distance)[
            :_NEIGHBOURS
        ]


def _leaving(source: Conversation, request: Correct) -> list[str]:
    """The message, with its native thread if it moves, and with all that follows if it splits."""
    ids = [message.id for message in source.messages]
    if request.reference not in ids:
        raise Refused("Say which message, by replying to it with the command.")
    if request.fix is Fix.MOVE:
        return [each.id for each in source.messages if request.reference in (each.id, each.thread)]
    if request.reference == ids[0]:
        raise Refused("That message already starts its conversation.")
    return ids[ids.index(request.reference) :]
