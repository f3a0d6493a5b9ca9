"""Lists, counts and searches conversations."""

from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from bot.commands.access import Access, Caller, Gatekeeper
from bot.commands.replies import Home, Listing, Notice, Page, Refused
from bot.commands.requests import Browse
from bot.commands.searching import Searcher
from bot.conversations.archive import Archive
from bot.conversations.conversation import Conversation
from bot.conversations.statistics import Statistics
from bot.conversations.written import Writer
from bot.digest.schedule import Schedule
from bot.settings import Settings
from bot.store.database import Database
from bot.store.directory import Channel
from bot.store.history import Period, active_since, count_unlabelled
from bot.wording import counted, duration
from disentangle import Status

PAGE = 6
MOST_MESSAGES = 10_000
"""Read for one command, from the newest."""

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_HOME_SPAN = timedelta(weeks=2)
_HOME_QUESTIONS = 10
_HOME_CHANNELS = 30


class Browser:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        archive: Archive,
        searcher: Searcher,
        gatekeeper: Gatekeeper,
    ) -> None:
        self._database, self._settings, self._archive, self._searcher = database, settings, archive, searcher
        self._access, self._command = Access(database, gatekeeper), gatekeeper.command
        self._writer = Writer(settings.summary, database)

    async def browse(self, caller: Caller, request: Browse) -> Listing | Notice:
        among, where = await self._scope(caller, request)
        span = request.span or (_WEEK if request.only_open or request.mine or request.stats else _DAY)
        when = "the last day" if span == _DAY else f"the last {duration(span)}"
        if request.search:
            heading = f"Conversations about “{request.search}” {where}"
            found, notes = await self._searcher.search(among, request.search)
        else:
            period = Period(datetime.now(UTC) - span, author=caller.user if request.mine else None)
            found, notes = await self._database.read(self._recent, among, period)
            if request.stats:
                return Notice(
                    "\n".join([f"{when.capitalize()} {where}:", *_described(Statistics.of(found)), *notes])
                )
            found = [
                each for each in found if each.status is Status.OPEN or not (request.only_open or each.minor)
            ]
            if request.only_open and request.mine:
                found = [each for each in found if each.asked.message.user == caller.user]
            what = "unanswered questions" if request.only_open else "conversations"
            heading = f"{f'Your {what}' if request.mine else what.capitalize()} {where}, in {when}"
        if waiting := await self._database.read(count_unlabelled, among):
            notes.append(f"Still sorting {counted(waiting, 'message')}.")
        if not found:
            longer = f"`{self._command} 2w` looks further back." * (not request.typed.strip())
            return Notice(" ".join([f"{heading}: none.", *notes, longer]).strip())
        page = Page.of(found, request.page, PAGE)
        several = len({each.channel for each in found} | {caller.here}) > 1
        return Listing(heading, page, request.typed, several, notes, await self._writer.cached(page.items))

    async def home(self, caller: Caller) -> Home:
        among = await self._access.everywhere(caller)
        period = Period(datetime.now(UTC) - _HOME_SPAN, author=caller.user)
        found, _ = await self._database.read(self._recent, among, period)
        asked = [
            each for each in found if each.status is Status.OPEN and each.asked.message.user == caller.user
        ]
        digest = self._settings.digest
        channels = sorted(
            (each.name or each.key.id, f"Digest: {Schedule.of(each, digest) if digest.enabled else 'off'}")
            for each in among
        )
        more = len(channels) - _HOME_CHANNELS
        note = (
            f"And {counted(more, 'more channel')}. " * (more > 0)
            + f"`{self._command} help` lists what I can do."
        )
        return Home(asked[:_HOME_QUESTIONS], channels[:_HOME_CHANNELS], note)

    async def _scope(self, caller: Caller, request: Browse) -> tuple[list[Channel], str]:
        if request.channel:
            channel = await self._access.named(caller, request.channel)
            return [channel], f"in #{(channel.name or channel.key.id).removeprefix('#')}"
        if request.everywhere or request.mine or request.search:
            among = await self._access.everywhere(caller)
            if all(each.key != caller.here for each in among):
                try:
                    among.append(await self._access.here(caller))
                except Refused:
                    if not among:
                        raise
            return among, "here" if [each.key for each in among] == [caller.here] else "in your channels"
        return [await self._access.here(caller)], "here"

    def _recent(
        self, connection: Connection, among: list[Channel], period: Period
    ) -> tuple[list[Conversation], list[str]]:
        """The most recently active first."""
        found: list[Conversation] = []
        left = MOST_MESSAGES
        for channel in active_since(connection, among, period):
            if left > 0:
                more = self._archive.during(connection, [channel], period._replace(latest=left))
                found, left = found + more, left - sum(len(each.entries) for each in more)
        notes = [f"This covers only about {MOST_MESSAGES:,} recent messages."] * (left <= 0)
        return sorted(found, key=lambda each: each.last_active, reverse=True), notes


def _described(counts: Statistics) -> list[str]:
    statuses = counts.statuses
    lines = [
        f"{counted(counts.messages, 'message')} from {counted(counts.people, 'speaker')}, "
        f"in {counted(counts.conversations, 'conversation')}",
        f"{counted(counts.questions, 'question')}: {statuses[Status.SOLVED]:,} solved, "
        f"{statuses[Status.ANSWERED]:,} answered, {statuses[Status.OPEN]:,} unanswered",
    ]
    if counts.answer_rate is not None:
        lines.append(f"{counts.answer_rate:.0%} of questions got an answer")
    if counts.usual_wait is not None:
        lines.append(f"Median time to a first answer: {duration(counts.usual_wait)}")
    return [f"• {line}" for line in lines]
