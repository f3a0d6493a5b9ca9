"""Connects the Bolt app to Slack, by Socket Mode or HTTP."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_sdk.web.async_client import AsyncWebClient

from bot.errors import UnbraidError
from bot.settings import SlackSettings
from bot.slack.app import Handlers, Sink
from bot.slack.client import bot_token, calling_slack, identify, web_client
from bot.slack.destination import SlackDestination
from bot.slack.names import Names
from bot.slack.translate import Identity
from bot.store.database import Database

log = logging.getLogger(__name__)


def check_transport(settings: SlackSettings) -> None:
    bot_token(settings)
    if not (settings.app_token or settings.signing_secret):
        raise UnbraidError(
            "Set SLACK_APP_TOKEN (slack.app_token) for Socket Mode, or SLACK_SIGNING_SECRET for HTTP."
        )


class SlackAdapter:
    def __init__(
        self, settings: SlackSettings, database: Database, client: AsyncWebClient, identity: Identity
    ) -> None:
        self._settings, self._database, self._client, self._identity = settings, database, client, identity
        self.names = Names(database, client, identity.workspace)
        self.destination = SlackDestination(client, identity)

    @classmethod
    async def sign_in(cls, settings: SlackSettings, database: Database) -> "SlackAdapter":
        client = web_client(settings)
        return cls(settings, database, client, await identify(client))

    @asynccontextmanager
    async def listening(self, sink: Sink, server: web.Application) -> AsyncIterator[None]:
        """Events flow into `sink` within the block. `server` must not have been started yet."""
        handlers = Handlers(self._database, self._identity, self.names, sink)
        app = handlers.app(self._client, self._settings.signing_secret.get_secret_value())
        if not self._settings.app_token:

            async def receive(request: web.Request) -> web.Response:
                try:
                    parsed = await to_bolt_request(request)
                except (ValueError, AttributeError, TypeError):
                    return web.Response(status=400, text="This is not a request from Slack.")
                return await to_aiohttp_response(await app.async_dispatch(parsed))

            server.router.add_post("/slack/events", receive)
            log.info("Taking Slack's requests at /slack/events.")
            yield
            return
        app_token = self._settings.app_token.get_secret_value()
        socket = AsyncSocketModeHandler(app, app_token, web_client=self._client)
        try:
            # Left to itself, the SDK retries a bad token for ever.
            with calling_slack("SLACK_APP_TOKEN"):
                socket.client.wss_uri = (await self._client.apps_connections_open(app_token=app_token))["url"]
            await socket.connect_async()
            log.info("Connected to Slack by Socket Mode.")
            yield
        finally:
            await socket.close_async()
