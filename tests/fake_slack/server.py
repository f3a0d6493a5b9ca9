"""Serves a workspace on loopback and gives tests their controls."""

import asyncio
from uuid import uuid4

from aiohttp import web

from .blocks import Refusal, check_message
from .permissions import subscription_for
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
        self._neighbours = []
        self.updates = self._api.updates
        self.calls, self.posts, self.next_post = self._api.calls, self._api.posts, self._api.next_post
        self.connected, self.request_reconnect = self._sockets.connected, self._sockets.request_reconnect

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/api/{method}", self._handle_api)
        app.router.add_post("/api/{method}", self._handle_api)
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

    def add_workspace(self, team_id):
        """Another workspace on the same server. Call it once the transport is chosen."""
        other = FakeSlack()
        other.team_id, other.domain, other.bot_token = team_id, team_id.lower(), f"xoxb-{team_id}"
        other._transport, other._responses, other._host = self._transport, self._responses, self._host
        self._neighbours.append(other)
        return other

    def approve_installation(self):
        """The code that Slack sends the browser back with."""
        self._api.codes.add(code := uuid4().hex)
        return code

    async def _handle_api(self, request):
        given = {request.headers.get("Authorization", "").removeprefix("Bearer ")}
        if request.content_type != "application/json":
            given |= {*(await request.post()).values()}
        owners = (
            each
            for each in self._neighbours
            if given & {each.bot_token, each.refresh_token, *each._api.codes}
        )
        return await next(owners, self)._api.handle(request)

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

    def recover(self):
        self._api._faults.clear()

    async def called(self, method):
        async with asyncio.timeout(60):
            while method not in self.calls:
                await asyncio.sleep(0.01)

    def use_http(self, request_url):
        self._transport = SignedHttp(request_url, self.signing_secret)

    async def deliver(self, event, *, retry=0, timeout=ACK_SECONDS, **signing):
        """Return whether the app acknowledged in time. Over HTTP, `secret` and `timestamp` alter the signing.

        A bare event gets a fresh event_id each time, so `wrap` it first to send a true retry.
        """
        wrapper = event if event["type"] == "event_callback" else self.wrap(event)
        subscribed = self.manifest["settings"]["event_subscriptions"]["bot_events"]
        assert subscription_for(wrapper["event"]) in (None, *subscribed), "the manifest does not ask for it"
        return await self._send("events_api", wrapper, timeout, retry=retry, **signing) is not None

    async def command(self, channel, user, text="", name="/threads", *, timeout=60):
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

    async def click(self, user, value, view=None):
        """Use a button or menu, in `view` or in a reply. Returns the reply or the view that results."""
        action = {"type": "button", "action_id": "any", "block_id": "any", "value": value}
        return await self._interact(user, {"type": "block_actions", "actions": [action], "view": view})

    async def shortcut(self, user, channel, ts):
        callback = self.manifest["features"]["shortcuts"][0]["callback_id"]
        where = {"channel": {"id": channel}, "message": {"ts": ts}}
        return await self._interact(user, {"type": "message_action", "callback_id": callback, **where})

    async def home(self, user):
        assert await self.deliver({"type": "app_home_opened", "user": user, "tab": "home", "channel": "D1"})
        return await self.next_view("home")

    async def next_view(self, kind):
        async with asyncio.timeout(30):
            while not isinstance(view := await self._api.views.get(), Refusal):
                if view["type"] == kind and "One moment" not in str(view):
                    return view
        raise AssertionError(f"Slack would refuse the view: {view}")

    async def _interact(self, user, payload):
        key = uuid4().hex
        replies, arrived = self._responses[key] = [], asyncio.Event()
        self._api.triggers.add(key)
        payload = {name: value for name, value in payload.items() if value} | {
            "user": {"id": user, "team_id": self.team_id},
            "team": {"id": self.team_id},
            "trigger_id": key,
            "response_url": f"http://{self._host}/commands/{key}",
        }
        assert await self._send("interactive", payload, ACK_SECONDS) is not None, "not acknowledged in time"
        view, reply = asyncio.create_task(self.next_view("modal")), asyncio.create_task(arrived.wait())
        _, waiting = await asyncio.wait([view, reply], return_when=asyncio.FIRST_COMPLETED)
        for task in waiting:
            task.cancel()
        if not replies:
            return view.result()
        check_message(replies[0])
        return replies[0]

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
