"""The two ways Slack reaches an app. `send` returns the ack's body, or None if there was no ack."""

import asyncio
import hmac
import json
import time
from urllib.parse import urlencode
from uuid import uuid4

import aiohttp
from aiohttp import web


class SocketMode:
    def __init__(self, app_id):
        self._app_id = app_id
        self._open = set()
        self._usable = []
        self._joined = asyncio.Condition()
        self._acks = {}

    async def handle(self, request):
        socket = web.WebSocketResponse(autoping=True)
        await socket.prepare(request)
        self._open.add(socket)
        try:
            hello = {"num_connections": len(self._open), "connection_info": {"app_id": self._app_id}}
            await socket.send_json({"type": "hello", **hello})
            async with self._joined:
                self._usable.append(socket)
                self._joined.notify_all()
            async for frame in socket:
                ack = frame.json() if frame.type is aiohttp.WSMsgType.TEXT else {}
                waiter = self._acks.get(ack.get("envelope_id"))
                if waiter and not waiter.done():
                    waiter.set_result(ack.get("payload") or {})
        finally:
            self._open.discard(socket)
            if socket in self._usable:
                self._usable.remove(socket)
        return socket

    async def connected(self, timeout=10):
        async with asyncio.timeout(timeout), self._joined:
            await self._joined.wait_for(lambda: self._usable)

    async def request_reconnect(self):
        assert self._usable, "no Socket Mode client is connected"
        # Retired first, so that `connected` waits for the replacement.
        retired, self._usable = self._usable, []
        for socket in retired:
            await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})

    async def send(self, kind, payload, retry=0):
        if not self._usable:
            return None
        envelope_id = str(uuid4())
        envelope = {"envelope_id": envelope_id, "type": kind, "payload": payload}
        envelope["accepts_response_payload"] = kind == "slash_commands"
        if kind == "events_api":
            envelope.update(retry_attempt=retry, retry_reason="timeout" if retry else "")
        self._acks[envelope_id] = asyncio.get_running_loop().create_future()
        try:
            await self._usable[-1].send_json(envelope)
            return await self._acks[envelope_id]
        except ConnectionError:
            return None
        finally:
            del self._acks[envelope_id]

    async def close(self):
        for socket in list(self._open):
            await socket.close()


class SignedHttp:
    def __init__(self, request_url, signing_secret):
        self._url = request_url
        self._secret = signing_secret

    async def send(self, kind, payload, retry=0, secret=None, timestamp=None):
        if kind == "slash_commands":
            body, content_type = urlencode(payload), "application/x-www-form-urlencoded"
        elif kind == "interactive":
            body, content_type = (
                urlencode({"payload": json.dumps(payload)}),
                "application/x-www-form-urlencoded",
            )
        else:
            body, content_type = json.dumps(payload), "application/json"
        timestamp = int(time.time() if timestamp is None else timestamp)
        key = self._secret if secret is None else secret
        digest = hmac.new(key.encode(), f"v0:{timestamp}:{body}".encode(), "sha256").hexdigest()
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": str(timestamp),
            "X-Slack-Signature": f"v0={digest}",
        }
        if retry:
            headers.update({"X-Slack-Retry-Num": str(retry), "X-Slack-Retry-Reason": "http_timeout"})
        try:
            async with aiohttp.request("POST", self._url, data=body.encode(), headers=headers) as response:
                text = await response.text()
        except aiohttp.ClientError:
            return None
        if not 200 <= response.status < 300:
            return None
        if not text:
            return {}
        return json.loads(text) if response.content_type == "application/json" else {"text": text}
