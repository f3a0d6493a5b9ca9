"""The Bolt app: stores events and answers `/threads`."""

import logging
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.web.async_client import AsyncWebClient

from bot.commands import recent_threads
from bot.events import ChannelKey, Deleted, Posted
from bot.logs import log_failure
from bot.slack.names import Names
from bot.slack.render import Renderer, private
from bot.slack.translate import PLATFORM, Identity, Payload, display_name, translate
from bot.store import tables
from bot.store.database import Database

log = logging.getLogger(__name__)

COMMAND = "/threads"

_NOT_INVITED = (
    "I have seen no messages here yet. I read a channel from the moment that I am added to it; "
    "if I am not in this one, type `/invite @Unbraid`."
)

Sink = Callable[[Posted | Deleted], Awaitable[None]]
"""Returns once the event is stored for good."""


class Handlers:
    def __init__(self, database: Database, identity: Identity, names: Names, sink: Sink) -> None:
        self._database, self._identity, self._names, self._sink = database, identity, names, sink

    def app(self, client: AsyncWebClient, signing_secret: str) -> AsyncApp:
        async def authorize() -> AuthorizeResult:
            who = self._identity
            return AuthorizeResult(
                enterprise_id=None,
                team_id=who.workspace,
                bot_user_id=who.user,
                bot_id=who.bot,
                bot_token=client.token,
            )

        # Bolt notes, at the level of a warning, that `authorize` overrides the client's token.
        quiet = logging.getLogger("slack_bolt")
        quiet.setLevel(logging.ERROR)
        app = AsyncApp(
            client=client,
            logger=quiet,
            signing_secret=signing_secret,
            # Socket Mode has no signatures, and its requests never come through the HTTP route.
            request_verification_enabled=bool(signing_secret),
            before_authorize=self._store_event,
            authorize=authorize,
        )
        app.command(COMMAND)(self._threads)
        return app

    async def _store_event(self, body: Payload, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        """Bolt acknowledges an event before a listener runs, so events are handled here instead.

        Anything but a 200 leaves the event unacknowledged, and Slack sends it again.
        """
        if body.get("type") != "event_callback":
            await next_()
            return None
        try:
            if self._is_for_us(body):
                await self._handle(body["event"])
        except Exception as error:
            log_failure(log, f"Could not store event {body.get('event_id')}", error)
            return BoltResponse(status=500)
        return BoltResponse(status=200)

    def _is_for_us(self, body: Payload) -> bool:
        """In a Slack Connect channel `team_id` can be the other side's; the authorization is ours."""
        installed_in = (body.get("authorizations") or [body])[0].get("team_id")
        if installed_in in (None, self._identity.workspace):
            return True
        log.warning("Ignored an event for workspace %s, which SLACK_BOT_TOKEN is not for.", installed_in)
        return False

    async def _handle(self, event: Payload) -> None:
        match event.get("type"):
            case "message":
                if translated := translate(event, self._identity):
                    await self._sink(translated)
                    self._names.wake()
            case "user_change":
                await self._names.rename(tables.people, event["user"]["id"], display_name(event["user"]))
            case "channel_rename" | "group_rename":
                await self._names.rename(tables.channels, event["channel"]["id"], event["channel"]["name"])

    async def _threads(self, ack: AsyncAck, command: Payload) -> None:
        channel = ChannelKey(PLATFORM, command["team_id"], command["channel_id"])
        try:
            listing = await recent_threads(self._database, channel)
            renderer = Renderer(self._identity.url, channel, datetime.now(UTC))
            reply = renderer.listing(listing) if listing else private(_NOT_INVITED)
        except Exception as error:
            log_failure(log, f"Could not answer {COMMAND}", error)
            reply = private("Something went wrong on my side. Please try again in a minute.")
        await ack(**reply)
