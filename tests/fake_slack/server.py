"""Serves a workspace on loopback and gives tests their controls."""

import asyncio
from uuid import uuid4

from aiohttp import web

from .blocks import Refusal, check_message
from .transports import SignedHttp, SocketMode
from .web_api import WebApi
from .workspace import Workspace

ACK_SECONDS = 3
RESPONSE_URL_USES = 5


class FakeSlack(Workspace):
    def __init__(self):
        super().__init__()
        self._api = WebApi(self)
        self._transport = self._sockets = SocketMode(self.app_id)
        self._responses = {}
        self.calls, self.posts, self.next_post = self._api.calls, self._api.posts, self._api.next_post
        self.connected, self.request_reconnect = self._sockets.connected, self._sockets.request_reconnect

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/api/{method}", self._api.handle)
        app.router.add_post("/api/{method}", self._api.handle)
        app.router.add_get("/socket", self._sockets.handle)
        app.router.add_post("/commands/{key}", self._respond)
        # The short timeout keeps a stalled call from holding up the end of a test.
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._host = f"127.0.0.1:{self._runner.addresses[0][1]}"
        self.api_url, self.socket_url = f"http://{self._host}/api/", f"ws://{self._host}/socket"
        return self

    async def __aexit__(self, *exc_info):
        await self._sockets.close()
        await self._runner.cleanup()

    # Faults queue up per method, and each call consumes one.

    def throttle(self, method, times=1, retry_after=1):
        self._api.inject(method, times, retry_after=retry_after)

    def fail(self, method, error, times=1):
        self._api.inject(method, times, error=error)

    def drop_after(self, method):
        """Do the next call's work, then hang up without answering."""
        self._api.inject(method, drop=True)

    def stall(self, method, seconds):
        """Hold up the next call. Its work still happens if the caller has given up by then."""
        self._api.inject(method, stall=seconds)

    def use_http(self, request_url):
        self._transport = SignedHttp(request_url, self.signing_secret)

    async def deliver(self, event, *, retry=0, timeout=ACK_SECONDS, **signing):
        """Return whether the app acknowledged in time. Over HTTP, `secret` and `timestamp` alter the signing.

        A bare event gets a fresh event_id each time, so `wrap` it first to send a true retry.
        """
        wrapper = event if event["type"] == "event_callback" else self.wrap(event)
        return await self._send("events_api", wrapper, timeout, retry=retry, **signing) is not None

    async def command(self, channel, user, text="", name="/threads", *, timeout=10):
        """Return the first reply the user sees. A channel id that was never added stands for a DM."""
        key = uuid4().hex
        replies, arrived = self._responses[key] = [], asyncio.Event()
        form = {
            "command": name,
            "text": text,
            "user_id": user,
            "channel_id": channel,
            "channel_name": self.channels[channel].name if channel in self.channels else "directmessage",
            "team_id": self.team_id,
            "team_domain": self.domain,
            "api_app_id": self.app_id,
            "is_enterprise_install": "false",
            "response_url": f"http://{self._host}/commands/{key}",
            "trigger_id": uuid4().hex,
        }
        reply = await self._send("slash_commands", form, ACK_SECONDS)
        assert reply is not None, f"{name} was not acknowledged within {ACK_SECONDS} s"
        try:
            if not any(reply.get(part) for part in ("text", "blocks", "attachments")):
                await asyncio.wait_for(arrived.wait(), timeout)
                reply = replies[0]
            check_message(reply)
        except TimeoutError:
            raise AssertionError(f"{name} was acknowledged but not answered within {timeout} s") from None
        except Refusal as refusal:
            raise AssertionError(f"Slack would refuse the reply to {name}: {refusal}") from None
        return {"response_type": "ephemeral", **reply}

    async def _send(self, kind, payload, timeout, **options):
        try:
            return await asyncio.wait_for(self._transport.send(kind, payload, **options), timeout)
        except TimeoutError:
            return None

    async def _respond(self, request):
        replies, arrived = self._responses[request.match_info["key"]]
        reply = await request.json()
        if len(replies) == RESPONSE_URL_USES:
            return web.Response(status=404, text="used_url")
        # Kept even if invalid, so that `command` can say what was wrong instead of timing out.
        replies.append(reply)
        arrived.set()
        try:
            check_message(reply)
        except Refusal as refusal:
            return web.Response(status=400, text=refusal.args[0])
        return web.Response(text="ok")
