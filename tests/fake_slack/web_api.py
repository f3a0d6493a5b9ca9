"""The Web API: authentication, paging, injected faults and the methods themselves."""

import asyncio
import json
from collections import defaultdict, deque
from decimal import Decimal, InvalidOperation
from uuid import uuid4

import aiohttp
from aiohttp import web

from .blocks import Refusal, check_message, check_view
from .permissions import check_method

CLIENT_SECRET = "fake-client-secret"


class WebApi:
    def __init__(self, workspace):
        self.workspace = workspace
        self.calls = []
        self.posts = []
        self.updates = []
        self.views = asyncio.Queue()
        self.triggers = set()
        self.codes = set()
        self._unread = asyncio.Queue()
        self._faults = defaultdict(deque)
        self._cursors = {}
        self._methods = {
            "auth.test": self._auth_test,
            "apps.connections.open": lambda args: {"url": workspace.socket_url},
            "users.info": lambda args: {"user": self._user(args.get("user"))},
            "users.list": self._users_list,
            "users.conversations": self._users_conversations,
            "conversations.info": lambda args: {"channel": _describe(self._channel(args))},
            "conversations.history": self._history,
            "conversations.replies": self._replies,
            "conversations.members": self._members,
            "chat.postMessage": self._post_message,
            "chat.update": self._update,
            "chat.delete": self._delete,
            "views.open": self._open_view,
            "views.update": self._show_view,
            "views.publish": self._show_view,
            "oauth.v2.access": self._grant,
            "auth.revoke": self._revoke,
        }

    def inject(self, method, times=1, **fault):
        assert method in self._methods, f"the fake has no method {method!r}"
        self._faults[method].extend([fault] * times)

    async def next_post(self, timeout=3):
        """Return the oldest post not returned before, waiting for one if need be."""
        async with asyncio.timeout(timeout):
            return await self._unread.get()

    async def handle(self, request):
        method = request.match_info["method"]
        self.calls.append(method)
        fault = self._faults[method].popleft() if self._faults[method] else {}
        try:
            args = await _arguments(request)
            await asyncio.sleep(fault.get("stall", 0))
            if "retry_after" in fault:
                headers = {"Retry-After": str(fault["retry_after"])}
                return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)
            if "error" in fault:
                raise Refusal(fault["error"])
            if method not in self._methods:
                raise Refusal("unknown_method")
            bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if method != "oauth.v2.access":
                self._authenticate(method, args.pop("token", bearer))
                check_method(method, self.workspace.channels.get(args.get("channel")), self.workspace.scopes)
            elif aiohttp.BasicAuth.decode(request.headers["Authorization"]).password != CLIENT_SECRET:
                raise Refusal("bad_client_secret")
            body = {"ok": True, **self._methods[method](args)}
        except Refusal as refusal:
            error, *why = refusal.args
            body = {"ok": False, "error": error, "response_metadata": {"messages": why}}
        if fault.get("drop") and request.transport:
            request.transport.close()
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.workspace.scopes)})

    def _authenticate(self, method, token):
        if not token:
            raise Refusal("not_authed")
        if token != (self.workspace.app_token if method.startswith("apps.") else self.workspace.bot_token):
            raise Refusal("invalid_auth")

    def _page(self, name, items, args, rank=lambda item: item["id"]):
        """A cursor marks an item, not an offset, so writes between pages do not shift the results."""
        items = sorted(items, key=rank)
        if args.get("cursor"):
            if (name, args["cursor"]) not in self._cursors:
                raise Refusal("invalid_cursor")
            items = [item for item in items if rank(item) >= self._cursors[name, args["cursor"]]]
        size = min(self.workspace.page_size, int(args.get("limit", 0)) or 100)
        cursor = ""
        if len(items) > size:
            cursor = uuid4().hex
            self._cursors[name, cursor] = rank(items[size])
        return {name: items[:size], "response_metadata": {"next_cursor": cursor}}

    def _channel(self, args, *, joined=False):
        room = self.workspace.channels.get(args.get("channel"))
        if room is None or (room.private and not room.member):
            raise Refusal("channel_not_found")
        if joined and not room.member:
            raise Refusal("not_in_channel")
        return room

    def _user(self, user):
        if user not in self.workspace.users:
            raise Refusal("user_not_found")
        name = self.workspace.users[user]
        return {
            "id": user,
            "team_id": self.workspace.team_id,
            "name": name,
            "real_name": name,
            "deleted": False,
            "is_bot": user == self.workspace.bot_user_id,
            "profile": {"display_name": name, "real_name": name},
            **self.workspace.flags.get(user, {}),
        }

    def _auth_test(self, args):
        team = self.workspace
        return {
            "url": f"https://{team.domain}.slack.com/",
            "team": team.domain,
            "team_id": team.team_id,
            "user": team.users[team.bot_user_id],
            "user_id": team.bot_user_id,
            "bot_id": team.bot_id,
            "is_enterprise_install": False,
        }

    def _users_list(self, args):
        return self._page("members", map(self._user, self.workspace.users), args)

    def _users_conversations(self, args):
        if args.get("user", self.workspace.bot_user_id) != self.workspace.bot_user_id:
            raise Refusal("invalid_arguments", "the fake tracks only the bot's memberships")
        types = args.get("types", "public_channel").split(",")
        rooms = [
            _describe(room)
            for room in self.workspace.channels.values()
            if room.member
            and ("private_channel" if room.private else "public_channel") in types
            and not (room.archived and _flag(args, "exclude_archived"))
        ]
        for room in rooms:
            del room["is_member"]  # Slack leaves it out of this method.
        return self._page("channels", rooms, args)

    def _history(self, args):
        room = self._channel(args, joined=True)
        oldest, latest = _bound(args, "oldest", 0), _bound(args, "latest", "Infinity")
        messages = []
        for message in room.messages.values():
            ts = Decimal(message["ts"])
            in_range = oldest < ts < latest or (_flag(args, "inclusive") and ts in (oldest, latest))
            is_reply = message.get("thread_ts", message["ts"]) != message["ts"]
            if in_range and (not is_reply or message.get("subtype") == "thread_broadcast"):
                messages.append(dict(message))
                if not _flag(args, "include_all_metadata"):
                    messages[-1].pop("metadata", None)
        page = self._page("messages", messages, args, rank=lambda message: -Decimal(message["ts"]))
        return {**page, "has_more": bool(page["response_metadata"]["next_cursor"])}

    def _replies(self, args):
        room = self._channel(args, joined=True)
        if args["ts"] not in room.messages:
            raise Refusal("thread_not_found")
        oldest, latest = _bound(args, "oldest", 0), _bound(args, "latest", "Infinity")
        thread = [
            message
            for ts, message in room.messages.items()
            if ts == args["ts"] or (message.get("thread_ts") == args["ts"] and oldest < Decimal(ts) < latest)
        ]
        page = self._page("messages", thread, args, rank=lambda message: Decimal(message["ts"]))
        return {**page, "has_more": bool(page["response_metadata"]["next_cursor"])}

    def _members(self, args):
        return self._page("members", self.workspace.members(self._channel(args)), args, rank=str)

    def _own_message(self, args):
        message = self._channel(args, joined=True).messages.get(args["ts"])
        if message is None:
            raise Refusal("message_not_found")
        if message.get("user") != self.workspace.bot_user_id:
            raise Refusal("cant_update_message")
        return message

    def _update(self, args):
        check_message(args)
        self._own_message(args).update(text=args["text"], blocks=args["blocks"])
        self.updates.append(args)
        return {"ts": args["ts"]}

    def _delete(self, args):
        del self._channel(args).messages[self._own_message(args)["ts"]]
        return {}

    def _open_view(self, args):
        if args["trigger_id"] not in self.triggers:
            raise Refusal("trigger_exchanged")
        self.triggers.remove(args["trigger_id"])
        return self._show_view(args)

    def _show_view(self, args):
        try:
            check_view(args["view"])
        except Refusal as refusal:
            self.views.put_nowait(refusal)
            raise
        view = {**args["view"], "id": args.get("view_id", uuid4().hex)}
        self.views.put_nowait(view)
        return {"view": view}

    def _grant(self, args):
        """Codes and refresh tokens work once. A workspace that has a refresh token rotates."""
        team = self.workspace
        if args.get("code") in self.codes:
            self.codes.remove(args["code"])
        elif not team.refresh_token or args.get("refresh_token") != team.refresh_token:
            raise Refusal("invalid_code" if args.get("code") else "invalid_refresh_token")
        team.bot_token, rotation = f"xoxb-{uuid4().hex}", {}
        if team.refresh_token:
            team.refresh_token = f"xoxe-{uuid4().hex}"
            rotation = {"refresh_token": team.refresh_token, "expires_in": team.token_seconds}
        enterprise = team.enterprise_id and {"id": team.enterprise_id}
        return {
            "access_token": team.bot_token,
            "team": {"id": team.team_id},
            "enterprise": enterprise,
            **rotation,
        }

    def _revoke(self, args):
        self.workspace.bot_token = None
        return {"revoked": True}

    def _post_message(self, args):
        team, room = self.workspace, self._channel(args, joined=True)
        if room.archived:
            raise Refusal("is_archived")
        check_message(args)
        match args.get("metadata"):
            case None | {"event_type": str(), "event_payload": dict()}:
                pass
            case _:
                raise Refusal("invalid_metadata_schema", "metadata needs event_type and event_payload")
        kept = {key: args[key] for key in ("blocks", "attachments", "metadata", "thread_ts") if args.get(key)}
        author = {"user": team.bot_user_id, "bot_id": team.bot_id, "app_id": team.app_id}
        message = room.add({**author, **kept, "text": (args.get("text") or "")[:40_000]})
        self.posts.append({**args, "ts": message["ts"]})
        self._unread.put_nowait(self.posts[-1])
        return {"channel": room.id, "ts": message["ts"], "message": message}


async def _arguments(request):
    try:
        if request.method == "POST" and request.content_type == "application/json":
            args = await request.json()
        else:
            args = {**request.query, **await request.post()}
        # Forms can carry structures only as JSON strings.
        for key in ("blocks", "attachments", "metadata", "view"):
            if isinstance(args.get(key), str):
                args[key] = json.loads(args[key])
    except ValueError as error:
        raise Refusal("invalid_json", str(error)) from error
    return args


def _flag(args, name):
    return str(args.get(name)).lower() in ("1", "true")


def _bound(args, name, default):
    try:
        return Decimal(str(args.get(name) or 0)) or Decimal(default)
    except InvalidOperation as error:
        raise Refusal(f"invalid_ts_{name}") from error


def _describe(room):
    return {
        "id": room.id,
        "name": room.name,
        "is_channel": True,
        "creator": room.creator,
        "is_private": room.private,
        "is_member": room.member,
        "is_archived": room.archived,
        "is_shared": room.shared,
        "is_ext_shared": room.shared,
    }
