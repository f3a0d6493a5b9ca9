"""Connects the Bolt app to Slack, by Socket Mode or HTTP."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp

from bot.adapters import Core
from bot.errors import UnbraidError
from bot.logs import log_failure
from bot.settings import SlackSettings
from bot.slack.app import bolt_app
from bot.slack.client import calling_slack, web_client
from bot.slack.destination import SlackDestination
from bot.slack.directory import Directory
from bot.slack.events import Events
from bot.slack.installations import Installations
from bot.slack.interactions import Interactions
from bot.slack.manifest import EVENTS_PATH
from bot.slack.oauth import Installer
from bot.slack.translate import Payload
from bot.slack.upkeep import Upkeep

log = logging.getLogger(__name__)


def check_transport(settings: SlackSettings) -> None:
    if not (settings.app_token or settings.signing_secret):
        raise UnbraidError(
            "Set SLACK_APP_TOKEN (slack.app_token) for Socket Mode, or SLACK_SIGNING_SECRET for HTTP."
        )


async def socket_address(settings: SlackSettings) -> str:
    with calling_slack("SLACK_APP_TOKEN"):
        opened = await web_client(settings).apps_connections_open(
            app_token=settings.app_token.get_secret_value()
        )
    return str(opened["url"])


class SlackAdapter:
    def __init__(self, core: Core) -> None:
        self._core, self._settings = core, core.settings.slack
        self._installations = Installations(self._settings, core.database)
        self.directory = Directory(core.settings, core.database, self._installations)
        self.destination = SlackDestination(self._installations, self.directory)
        self._upkeep = Upkeep(core, self._installations, self.directory, self.destination)
        self._greetings = 0

    async def sign_in(self) -> None:
        await self._installations.sign_in()

    async def look_up_names(self) -> None:
        for workspace in await self._installations.workspaces():
            try:
                await self.directory.name_people(workspace)
            except UnbraidError as error:
                log_failure(log, "Could not look up names", error)

    def add_routes(self, server: web.Application) -> None:
        check_transport(self._settings)
        if not self._settings.app_token:
            server.router.add_post(EVENTS_PATH, self._receive)
        if self._settings.client_id:
            on_install = self._upkeep.look_for_workspaces
            Installer(self._settings, self._core.database, self._installations, on_install).add_routes(server)

    async def listen(self, ready: Callable[[], None]) -> None:
        socket = self._socket() if self._settings.app_token else None

        async def connected() -> bool:
            return socket is None or bool(await socket.client.is_connected())

        try:
            if socket:
                # Left to itself, the SDK retries a bad token for ever.
                socket.client.wss_uri = await socket_address(self._settings)
                await socket.connect_async()
            await self._upkeep.resume(after_outage=True)
            log.info(
                "Connected to Slack by Socket Mode."
                if socket
                else f"Taking Slack's requests at {EVENTS_PATH}."
            )
            ready()
            await self._upkeep.run(connected)
        finally:
            if socket:
                await socket.close_async()

    async def aclose(self) -> None:
        """Its web clients keep no connections."""

    @cached_property
    def _app(self) -> AsyncApp:
        events = Events(self._core, self._installations, self.directory, self._upkeep)
        interactions = Interactions(self._core.desk(self.directory), self._installations)
        return bolt_app(self._settings, self._installations, events, interactions)

    def _socket(self) -> AsyncSocketModeHandler:
        token = self._settings.app_token.get_secret_value()
        socket = AsyncSocketModeHandler(self._app, token, web_client=web_client(self._settings))
        socket.client.message_listeners.append(self._notice_reconnect)
        return socket

    async def _notice_reconnect(self, _client: Any, message: Payload, _raw: str | None) -> None:
        if message.get("type") != "hello":
            return
        self._greetings += 1
        if self._greetings > 1:
            try:
                await self._upkeep.resume(after_outage=False)
            except Exception as error:
                log_failure(log, "Could not plan to catch up", error)

    async def _receive(self, request: web.Request) -> web.Response:
        try:
            parsed = await to_bolt_request(request)
        except (ValueError, AttributeError, TypeError):
            return web.Response(status=400, text="This is not a request from Slack.")
        return await to_aiohttp_response(await self._app.async_dispatch(parsed))
