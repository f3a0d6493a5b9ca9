"""The "Add to Slack" pages."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urljoin

from aiohttp import web
from slack_sdk.oauth import AuthorizeUrlGenerator

from bot.logs import log_failure
from bot.settings import SlackSettings
from bot.slack.client import SlackError, calling_slack, identify, web_client
from bot.slack.installations import Credentials, Installations
from bot.slack.manifest import INSTALL_PATH, REDIRECT_PATH, SCOPES
from bot.store.database import Database
from bot.store.workspaces import add_install_state, use_install_state

log = logging.getLogger(__name__)

_COOKIE = "slack-app-oauth-state"
_STATE_SECONDS = 600
_NOT_ADMITTED = (
    "This server does not admit your workspace. Its operator can list it in slack.allowed_workspaces."
)


class Installer:
    """Bolt's own flow would log tokens on a failure, and has no way to turn a workspace away."""

    def __init__(
        self,
        settings: SlackSettings,
        database: Database,
        installations: Installations,
        on_install: Callable[[], None],
    ) -> None:
        self._settings, self._database, self._installations = settings, database, installations
        self._on_install = on_install
        self._redirect = str(settings.public_url).rstrip("/") + REDIRECT_PATH if settings.public_url else None

    def add_routes(self, server: web.Application) -> None:
        server.router.add_get(INSTALL_PATH, self._begin)
        server.router.add_get(REDIRECT_PATH, self._finish)

    async def _begin(self, _: web.Request) -> web.Response:
        if not self._settings.allowed_workspaces:
            return web.Response(status=403, text=_NOT_ADMITTED)
        state = secrets.token_urlsafe(32)
        await self._database.write(
            add_install_state, state, datetime.now(UTC) + timedelta(seconds=_STATE_SECONDS)
        )
        slack = AuthorizeUrlGenerator(
            client_id=self._settings.client_id,
            scopes=list(SCOPES),
            redirect_uri=self._redirect,
            authorization_url=urljoin(str(self._settings.api_url), "/oauth/v2/authorize"),
        )
        response = web.Response(
            status=302, headers={"Location": slack.generate(state), "Cache-Control": "no-store"}
        )
        response.set_cookie(
            _COOKIE, state, max_age=_STATE_SECONDS, secure=True, httponly=True, samesite="Lax"
        )
        return response

    async def _finish(self, request: web.Request) -> web.Response:
        state, code = request.query.get("state", ""), request.query.get("code")
        same_browser = state.isascii() and state.isprintable() and state == request.cookies.get(_COOKIE)
        if not (same_browser and await self._database.write(use_install_state, state)):
            return web.Response(
                status=400, text=f"This link has expired or was used. Start again at {INSTALL_PATH}."
            )
        if not code:
            return web.Response(text="The installation was cancelled.")
        try:
            return await self._install(code)
        except SlackError as error:
            log_failure(log, "An installation failed", error)
            return web.Response(status=502, text=f"{error} Start again at {INSTALL_PATH}.")

    async def _install(self, code: str) -> web.Response:
        settings = self._settings
        with calling_slack("the installation"):
            given: Any = await web_client(settings).oauth_v2_access(
                client_id=settings.client_id,
                client_secret=settings.client_secret.get_secret_value(),
                code=code,
                redirect_uri=self._redirect,
            )
        client, enterprise = (
            web_client(settings, given["access_token"]),
            (given.get("enterprise") or {}).get("id"),
        )
        identity = await identify(client)
        if not self._installations.admits(identity.workspace, enterprise):
            log.warning(
                "Turned away workspace %s, which is not in slack.allowed_workspaces.", identity.workspace
            )
            # The operator's own workspace shares its token with the settings.
            if not await self._installations.identity(identity.workspace):
                with suppress(SlackError), calling_slack("the revoking of a token"):
                    await client.auth_revoke()
            return web.Response(status=403, text=_NOT_ADMITTED)
        await self._installations.add(
            Credentials(
                identity=identity,
                token=given["access_token"],
                enterprise=enterprise,
                refresh_token=given.get("refresh_token"),
                expires_at=given.get("expires_in") and time.time() + given["expires_in"],
                installed_at=time.time(),
            )
        )
        self._on_install()
        return web.Response(
            text="Unbraid is installed. Type /invite @Unbraid in each channel that it should read."
        )
