"""The workspaces that the bot serves, and their tokens: one from the settings, others from "Add to Slack"."""

import asyncio
import base64
import hashlib
import logging
import time
from collections import defaultdict
from datetime import UTC, datetime

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel
from slack_sdk.web.async_client import AsyncWebClient
from sqlalchemy import Connection

from bot.errors import UnbraidError
from bot.logs import log_failure
from bot.settings import SlackSettings
from bot.slack.client import SlackError, calling_slack, identify, web_client
from bot.slack.links import PLATFORM
from bot.slack.translate import Identity
from bot.store.database import Database
from bot.store.people import doubt_members
from bot.store.workspaces import find_workspace, installed, note_workspace

log = logging.getLogger(__name__)

_RENEW_SECONDS = 2 * 3600
_SHORTEST_KEY = 32


class Credentials(BaseModel, frozen=True):
    identity: Identity
    token: str
    enterprise: str | None = None
    refresh_token: str | None = None
    expires_at: float | None = None
    installed_at: float = 0


class Installations:
    def __init__(self, settings: SlackSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._own: Credentials | None = None
        self._cipher = _cipher(settings) if settings.client_id else None
        self._renewing: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def sign_in(self) -> None:
        token = self._settings.bot_token.get_secret_value()
        if token:
            identity = await identify(web_client(self._settings, token))
            self._own = Credentials(identity=identity, token=token, installed_at=time.time())
            await self._database.write(
                note_workspace, PLATFORM, identity.workspace, url=identity.url, removed_at=None
            )
        elif not self._cipher:
            raise UnbraidError("SLACK_BOT_TOKEN (slack.bot_token) is not set. It is the app's xoxb- token.")
        await self.workspaces()

    def admits(self, workspace: str, enterprise: str | None) -> bool:
        allowed = {each.upper() for each in self._settings.allowed_workspaces}
        return not allowed.isdisjoint({"*", workspace, enterprise})

    async def workspaces(self) -> list[str]:
        stored = await self._database.read(installed, PLATFORM) if self._cipher else {}
        served = [name for name, sealed in stored.items() if self._admits(self._unsealed(sealed))]
        return list(dict.fromkeys([self._own.identity.workspace, *served] if self._own else served))

    async def identity(self, *workspaces: str | None) -> Identity | None:
        """In the first of them that is served: a workspace may be served through its organisation."""
        for workspace in filter(None, workspaces):
            if credentials := await self._credentials(workspace):
                return credentials.identity
        return None

    async def client(self, workspace: str) -> AsyncWebClient:
        async with self._renewing[workspace]:
            credentials = await self._credentials(workspace)
            if credentials is None:
                raise SlackError(f"Unbraid is not installed in {workspace}.", "not_installed")
            if credentials.expires_at and credentials.expires_at < time.time() + _RENEW_SECONDS:
                # A refresh token works once, so its successor must be saved even if the caller gives up.
                credentials = await asyncio.shield(self._renewed(credentials))
        return web_client(self._settings, credentials.token)

    async def add(self, credentials: Credentials) -> None:
        identity, sealed = credentials.identity, self._sealed(credentials)
        await self._database.write(
            note_workspace,
            PLATFORM,
            identity.workspace,
            url=identity.url,
            credentials=sealed,
            removed_at=None,
        )

    async def remove(self, workspace: str, when: float) -> None:
        """Erase its tokens and start its grace period, unless it was installed again since."""
        credentials = await self._credentials(workspace, admitted_or_not=True)
        if credentials is None or when < int(credentials.installed_at):
            return

        def erase(connection: Connection) -> None:
            note_workspace(connection, PLATFORM, workspace, credentials=None, removed_at=datetime.now(UTC))
            doubt_members(connection, PLATFORM, workspace)

        await self._database.write(erase)
        await self._database.scrub()
        if credentials is self._own:
            self._own = None
        log.warning("Workspace %s has uninstalled Unbraid, or revoked its token.", workspace)

    async def _credentials(self, workspace: str, *, admitted_or_not: bool = False) -> Credentials | None:
        if self._own and self._own.identity.workspace == workspace:
            return self._own
        stored = await self._database.read(find_workspace, PLATFORM, workspace) if self._cipher else None
        credentials = self._unsealed(stored.credentials) if stored and stored.credentials else None
        return credentials if credentials and (admitted_or_not or self._admits(credentials)) else None

    def _admits(self, credentials: Credentials) -> bool:
        return self.admits(credentials.identity.workspace, credentials.enterprise)

    async def _renewed(self, old: Credentials) -> Credentials:
        settings, workspace = self._settings, old.identity.workspace
        try:
            with calling_slack("the renewal of a token"):
                given = await web_client(settings).oauth_v2_access(
                    client_id=settings.client_id,
                    client_secret=settings.client_secret.get_secret_value(),
                    grant_type="refresh_token",
                    refresh_token=old.refresh_token,
                )
        except SlackError as error:
            # Another process may have been first. The old token has some time left.
            log_failure(log, f"Could not renew the token of {workspace}", error)
            current = await self._credentials(workspace) or old
            if (
                current == old
                and error.code == "invalid_refresh_token"
                and (old.expires_at or 0) < time.time()
            ):
                await self.remove(workspace, time.time())
            return current
        tokens = {"token": given["access_token"], "refresh_token": given["refresh_token"]}
        new = old.model_copy(update=tokens | {"expires_at": time.time() + given["expires_in"]})

        def save(connection: Connection) -> None:
            if find_workspace(connection, PLATFORM, workspace, lock=True).credentials:
                note_workspace(connection, PLATFORM, workspace, credentials=self._sealed(new))

        await self._database.write(save)
        return new

    def _sealed(self, credentials: Credentials) -> bytes:
        assert self._cipher
        return self._cipher.encrypt(credentials.model_dump_json().encode())

    def _unsealed(self, sealed: bytes) -> Credentials:
        assert self._cipher
        try:
            return Credentials.model_validate_json(self._cipher.decrypt(sealed))
        except InvalidToken:
            raise UnbraidError(
                "SLACK_ENCRYPTION_KEY is not the key that encrypted the stored tokens."
            ) from None


def _cipher(settings: SlackSettings) -> Fernet:
    key = settings.encryption_key.get_secret_value()
    if not settings.client_secret or len(key) < _SHORTEST_KEY:
        raise UnbraidError(
            f'"Add to Slack" needs SLACK_CLIENT_SECRET and SLACK_ENCRYPTION_KEY with {_SHORTEST_KEY} or more '
            "random characters, such as `openssl rand -hex 32` prints."
        )
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))
