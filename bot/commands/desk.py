"""Answers a request."""

import logging
from datetime import UTC, datetime

from bot import metrics
from bot.commands.access import Access, Caller, Gatekeeper
from bot.commands.browsing import Browser
from bot.commands.correcting import Corrector
from bot.commands.replies import Notice, Refused, Reply
from bot.commands.requests import Browse, Correct, Help, OptOut, Request, Reschedule, Show
from bot.commands.searching import Searcher
from bot.conversations.archive import Archive
from bot.digest.schedule import Schedule
from bot.logs import log_failure
from bot.models import LazyModels
from bot.settings import Settings
from bot.store.database import Database
from bot.store.directory import change_channel
from bot.store.erasure import forget_person
from bot.store.people import opt_in

log = logging.getLogger(__name__)

_HELP = {
    "": "the last day's conversations here; add `3d` or `2w` for longer",
    "open": "questions that nobody answered",
    "mine": "conversations that you took part in",
    "search WORDS": "conversations with these words, and earlier questions that mean the same",
    "stats": "how many questions get an answer, and how fast",
    "digest 09:00 Europe/Berlin mon-fri": "when this channel gets its digest; or `digest off`",
    "forget-me": "erase your messages and stop storing new ones; `remember-me` resumes",
}
_HELP_IN_PRIVATE = {
    "#channel": "another channel that you are in; `all` for every one",
}
_HELP_IN_PUBLIC = {
    "open page 2": "the next page of any list",
    "show ID": "one conversation, untangled",
    "solved ID": "correct its status; also `not-a-question` and `reopen`",
    "merge ID ID": "join two conversations",
    "split": "as a reply to a message: start a new conversation there; `move ID` moves it to another",
}


class Desk:
    def __init__(
        self,
        database: Database,
        settings: Settings,
        archive: Archive,
        models: LazyModels,
        gatekeeper: Gatekeeper,
    ) -> None:
        self._database, self._digests, self._gatekeeper = database, settings.digest, gatekeeper
        self._access = Access(database, gatekeeper)
        self._corrector = Corrector(database, archive, self._access)
        self.browser = Browser(database, settings, archive, Searcher(database, archive, models), gatekeeper)

    async def answer(self, caller: Caller, request: Request) -> Reply:
        """Never raises."""
        try:
            with metrics.COMMAND_SECONDS.time():
                return await self._answer(caller, request)
        except Refused as refusal:
            return Notice(str(refusal))
        except Exception as error:
            log_failure(log, f"Could not answer {self._gatekeeper.command}", error)
            return Notice("Something went wrong on my side. Please try again in a minute.")

    async def _answer(self, caller: Caller, request: Request) -> Reply:
        match request:
            case Browse():
                return await self.browser.browse(caller, request)
            case Show():
                return await self._corrector.show(caller, request)
            case Correct():
                return await self._corrector.correct(caller, request)
            case Reschedule():
                return await self._reschedule(caller, request)
            case OptOut():
                return await (self._opt_in(caller) if request.undo else self._opt_out(caller))
            case Help():
                return self._help(request.complaint)

    def _help(self, complaint: str) -> Notice:
        command = self._gatekeeper.command
        uses = _HELP | (_HELP_IN_PUBLIC if self._gatekeeper.replies_in_public else _HELP_IN_PRIVATE)
        lines = [f"• `{f'{command} {typed}'.strip()}`: {meaning}" for typed, meaning in uses.items()]
        return Notice("\n".join([f"{complaint} Here is what I can do:".strip(), *lines]))

    async def _reschedule(self, caller: Caller, request: Reschedule) -> Notice:
        channel = await self._access.here(caller)
        if request.on is not None:
            if caller.user != channel.creator and not await self._access.is_admin(caller):
                raise Refused("Only admins and this channel's creator can change its digest.")
            asked = {"on": request.on, "time": request.at, "zone": request.zone, "days": request.days}
            values = {f"digest_{name}": value for name, value in asked.items() if value is not None}
            channel = await self._database.write(
                change_channel, channel, scheduled_until=datetime.now(UTC), **values
            )
        paused = " My operator has paused all digests, though." * (not self._digests.enabled)
        return Notice(f"This channel's digest: {Schedule.of(channel, self._digests)}.{paused}")

    async def _opt_out(self, caller: Caller) -> Notice:
        await self._database.write(forget_person, caller.here.platform, caller.here.workspace, caller.user)
        await self._database.scrub()
        return Notice(
            "I erased your stored messages, and will store no more. "
            f"`{self._gatekeeper.command} remember-me` lets me store future ones again."
        )

    async def _opt_in(self, caller: Caller) -> Notice:
        if await self._database.write(opt_in, caller.here.platform, caller.here.workspace, caller.user):
            return Notice("I will store your messages from now on. Earlier ones stay erased.")
        return Notice("You had not opted out.")
