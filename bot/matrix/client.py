"""The homeserver's API, as plain JSON: nio's own models drop, and log, events that Gitter's rooms hold."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
from nio import Api, AsyncClient, MessageDirection
from yarl import URL

from bot.errors import UnbraidError
from bot.matrix.translate import Payload
from bot.settings import MatrixSettings

# The server recognises a repeated post only from the same device.
_DEVICE = "UNBRAID"
_TIMEOUT_SECONDS = 90
_WAITS = 8
_LONGEST_WAIT_SECONDS = 300
_PAGE = 500
_FEW_MEMBERS = {"lazy_load_members": True}


class MatrixError(UnbraidError):
    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        """Why the call certainly failed. None if the call may have taken effect."""

    @property
    def may_pass(self) -> bool:
        return self.code in (None, "unreachable", "M_LIMIT_EXCEEDED")


class SignedOut(UnbraidError):
    pass


class Homeserver:
    def __init__(self, settings: MatrixSettings) -> None:
        if not settings.homeserver or not (settings.access_token or (settings.user and settings.password)):
            raise UnbraidError(
                "Matrix needs MATRIX_HOMESERVER (for Gitter, https://gitter.ems.host), and either "
                "MATRIX_ACCESS_TOKEN or MATRIX_USER with MATRIX_PASSWORD."
            )
        self._settings, self._token = settings, settings.access_token.get_secret_value()
        self._nio = AsyncClient(str(settings.homeserver).rstrip("/"))
        self._me = ""
        self._signing_in = asyncio.Lock()

    async def aclose(self) -> None:
        await self._nio.close()

    async def me(self) -> str:
        self._me = self._me or (await self.call("the account", Api.whoami))["user_id"]
        return self._me

    async def call(self, what: str, build: Callable[..., Any], *arguments: Any, **named: Any) -> Payload:
        """`build` is one of nio's `Api` methods."""
        request = build("", *arguments, **named)
        for retried in (False, True):
            token = await self._signed_in()
            try:
                return await self._send(what, request, token)
            except MatrixError as error:
                if error.code not in ("M_UNKNOWN_TOKEN", "M_MISSING_TOKEN", "M_USER_LOCKED"):
                    raise
                if retried or not self._settings.password:
                    break
                self._token = "" if self._token == token else self._token
        raise SignedOut(
            "The homeserver refused MATRIX_ACCESS_TOKEN: it is wrong, expired or revoked. Set a new one."
        )

    async def sync(self, since: str | None, wait_seconds: int) -> Payload:
        nothing = {"types": []}  # type: ignore[var-annotated]
        room = {"timeline": {"limit": 100 if since else 1}, "state": _FEW_MEMBERS, "ephemeral": nothing}
        wanted = {"presence": nothing, "account_data": nothing, "room": room | {"account_data": nothing}}
        return await self.call(
            "new events", Api.sync, since, wait_seconds * 1000, wanted, set_presence="offline"
        )

    async def pages(
        self,
        room: str,
        start: str | None = None,
        end: str | None = None,
        *,
        forwards: bool = False,
        **only: Any,
    ) -> AsyncIterator[Payload]:
        direction = MessageDirection.front if forwards else MessageDirection.back
        while True:
            page = await self.call(
                "a room's history", Api.room_messages, room, start, end, direction, _PAGE, only or None
            )
            yield page
            if page.get("end") in (None, start):
                return
            start = page["end"]

    async def state(self, room: str, kind: str, *, whole: bool = False) -> Payload:
        """The content of a state event, or the `whole` event. Empty if the room has none."""

        def build(token: str) -> tuple[str, str]:
            method, path = Api.room_get_state_event(token, room, kind)
            return method, path + f"{'&' if '?' in path else '?'}format=event" * whole

        try:
            return await self.call("a room's state", build)
        except MatrixError as error:
            if error.code == "M_NOT_FOUND":
                return {}
            raise

    async def profile(self, user: str) -> Payload:
        return await self.call("a profile", lambda _: Api.profile_get(user))

    async def resolve(self, address: str) -> str:
        if address.startswith("!"):
            return address
        return str((await self.call(address, lambda _: Api.room_resolve_alias(address)))["room_id"])

    async def join(self, room: str, via: str | None = None) -> str:
        def build(token: str) -> tuple[str, str, str]:
            method, path, *_ = Api.join(token, room)
            return (
                method,
                str(URL(path, encoded=True).update_query({"via": via, "server_name": via} if via else {})),
                "{}",
            )

        return str((await self.call(f"joining {room}", build))["room_id"])

    async def send(self, room: str, content: Payload, transaction: str) -> str:
        return str(
            (await self.call("the post", Api.room_send, room, "m.room.message", content, transaction))[
                "event_id"
            ]
        )

    async def _signed_in(self) -> str:
        async with self._signing_in:
            if not self._token:
                login = Api.login(
                    self._settings.user, self._settings.password.get_secret_value(), "Unbraid", _DEVICE
                )
                try:
                    self._token = (await self._send("the login", login, None))["access_token"]
                except MatrixError as error:
                    if error.may_pass:
                        raise
                    raise SignedOut(
                        f"The homeserver refused MATRIX_USER and MATRIX_PASSWORD: {error.code}."
                    ) from None
        return self._token

    async def _send(self, what: str, request: tuple[str, ...], token: str | None) -> Payload:
        method, path, *body = request
        # In a header, the token stays out of the logs of proxies.
        path = str(URL(path, encoded=True).without_query_params("access_token"))
        headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {token}"} if token else {}
        )
        for waits_left in reversed(range(_WAITS)):
            try:
                async with await self._nio.send(
                    method, path, *body, headers=headers, timeout=_TIMEOUT_SECONDS
                ) as response:
                    answer: Payload = dict(await response.json(content_type=None))
            except (aiohttp.ClientError, TimeoutError, ValueError, TypeError) as error:
                code = "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else None
                raise MatrixError(
                    f"No valid answer from MATRIX_HOMESERVER for {what} ({type(error).__name__}).", code
                ) from None
            if response.status != 429 or not waits_left:
                break
            header = response.headers.get("Retry-After", "")
            wait = answer.get("retry_after_ms", 1000 * int(header) if header.isdigit() else 5000) / 1000
            await asyncio.sleep(min(wait, _LONGEST_WAIT_SECONDS))
        if response.ok:
            return answer
        code = answer.get("errcode", "M_UNKNOWN")
        raise MatrixError(f"The homeserver refused {what}: {code}.", code if response.status < 500 else None)
