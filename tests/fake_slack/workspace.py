"""Users, channels and history, and the events Slack sends when they change."""

import time
from copy import deepcopy
from dataclasses import dataclass, field
from uuid import uuid4

from bot.settings import SlackSettings
from bot.slack.manifest import manifest

THREAD_FIELDS = ("thread_ts", "reply_count", "latest_reply")


@dataclass
class Channel:
    id: str
    name: str
    private: bool
    member: bool
    shared: bool
    people: set | None
    """None for everyone."""
    creator: str | None
    archived: bool = False
    messages: dict = field(default_factory=dict)
    stamps: set = field(default_factory=set)

    def stamp(self, at=None):
        """Return an unused ts. As in Slack, another channel may hand out the same one."""
        micros = round((time.time() if at is None else at) * 1_000_000)
        while micros in self.stamps:
            micros += 1
        self.stamps.add(micros)
        return f"{micros // 1_000_000}.{micros % 1_000_000:06d}"

    def add(self, message, at=None):
        ts = self.stamp(at)
        self.messages[ts] = {"type": "message", **deepcopy(message), "ts": ts}
        self.recount(message.get("thread_ts"))
        return self.messages[ts]

    def recount(self, thread_ts):
        parent = self.messages.get(thread_ts)
        if parent is None:
            return
        replies = [ts for ts, m in self.messages.items() if m.get("thread_ts") == thread_ts != ts]
        for key in THREAD_FIELDS:
            parent.pop(key, None)
        if replies:
            parent.update(thread_ts=thread_ts, reply_count=len(replies), latest_reply=max(replies, key=float))
        elif parent.get("subtype") == "tombstone":
            del self.messages[thread_ts]

    def event(self, fields):
        where = {"channel": self.id, "channel_type": "group" if self.private else "channel"}
        # Copied, so that an event held for a retry does not change when the message does.
        return deepcopy({"type": "message", **where, "event_ts": fields["ts"], **fields})


class Workspace:
    team_id = "T0FAKE"
    app_id = "A0FAKE"
    bot_id = "B0FAKE"
    bot_user_id = "U0BOT"
    domain = "example-team"
    bot_token = "xoxb-fake"
    app_token = "xapp-fake"
    signing_secret = "fake-signing-secret"
    page_size = 2

    enterprise_id = None
    refresh_token = None
    token_seconds = 43_200
    # It grants what the manifest asks for, and no more.
    manifest = manifest(SlackSettings(), None)
    scopes = manifest["oauth_config"]["scopes"]["bot"]

    def __init__(self):
        self.users = {self.bot_user_id: "unbraid"}
        self.flags = {}
        self.channels = {}

    def add_user(self, name, **flags):
        user = f"U{len(self.users):08d}"
        self.users[user], self.flags[user] = name, flags
        return user

    def members(self, room):
        people = self.users.keys() - {self.bot_user_id} if room.people is None else room.people
        return people | {self.bot_user_id} if room.member else people

    def join(self, channel, user, *, present=True):
        room = self.channels[channel]
        if user == self.bot_user_id:
            room.member = present
        else:
            others = self.members(room) - {self.bot_user_id, user}
            room.people = others | {user} if present else others
        kind = "member_joined_channel" if present else "member_left_channel"
        return {"type": kind, "user": user, "channel": channel, "event_ts": room.stamp()}

    def react(self, channel, ts, user, name, *, present=True):
        room = self.channels[channel]
        room.messages[ts]["reactions"] = [{"name": name, "users": [user], "count": 1}] * present
        item = {"type": "message", "channel": channel, "ts": ts}
        kind = "reaction_added" if present else "reaction_removed"
        return {"type": kind, "user": user, "reaction": name, "item": item, "event_ts": room.stamp()}

    def add_channel(self, name, *, private=False, member=True, shared=False, people=None, creator=None):
        # Private channels get a C too: the prefix says nothing about privacy.
        channel = f"C{len(self.channels) + 1:08d}"
        self.channels[channel] = Channel(channel, name, private, member, shared, people, creator)
        return channel

    def say(self, channel, user, text, *, at=None, thread_ts=None, **extra):
        """`text` is in wire format, so `<@U1>` is a mention. Fields that are None are left out."""
        room = self.channels[channel]
        fields = {"user": user, "text": text, "team": self.team_id, "thread_ts": thread_ts, **extra}
        message = room.add({key: value for key, value in fields.items() if value is not None}, at)
        if message.get("subtype") == "thread_broadcast":
            message.setdefault("root", deepcopy(room.messages[thread_ts]))
        return room.event(message)

    def edit(self, channel, ts, text):
        room = self.channels[channel]
        event = self._change(room, ts, "message_changed")
        message = room.messages[ts]
        message.update(text=text, edited={"user": message.get("user"), "ts": event["ts"]})
        return room.event({**event, "message": message})

    def delete(self, channel, ts):
        room = self.channels[channel]
        message = room.messages[ts]
        if message.get("reply_count"):
            event = self._change(room, ts, "message_changed")
            room.messages[ts] = {
                **{key: message[key] for key in ("type", "ts", *THREAD_FIELDS)},
                "subtype": "tombstone",
                "user": "USLACKBOT",
                "text": "This message was deleted.",
            }
            return room.event({**event, "message": room.messages[ts]})
        event = self._change(room, ts, "message_deleted")
        del room.messages[ts]
        room.recount(message.get("thread_ts"))
        return room.event({**event, "deleted_ts": ts})

    def _change(self, room, ts, subtype):
        # A change never predates its message, even one that a test dated in the future.
        when = room.stamp(max(time.time(), float(ts)))
        previous = deepcopy(room.messages[ts])
        return {"subtype": subtype, "hidden": True, "ts": when, "previous_message": previous}

    def echo(self, post):
        """Return the event for one of the bot's own posts: no subtype, but a `bot_id`."""
        room = self.channels[post["channel"]]
        return room.event(room.messages[post["ts"]])

    def wrap(self, event):
        channel = event.get("channel") or event.get("item", {}).get("channel")
        room = self.channels.get(channel["id"] if isinstance(channel, dict) else channel)
        installation = {
            "enterprise_id": self.enterprise_id,
            "team_id": self.team_id,
            "user_id": self.bot_user_id,
        }
        return {
            "type": "event_callback",
            "team_id": self.team_id,
            "api_app_id": self.app_id,
            "event": event,
            "event_id": f"Ev{uuid4().hex[:12].upper()}",
            "event_time": int(float(event.get("event_ts", time.time()))),
            "event_context": uuid4().hex,
            "authorizations": [{**installation, "is_bot": True, "is_enterprise_install": False}],
            "is_ext_shared_channel": bool(room and room.shared),
        }
