"""The scopes that Slack demands for each method and event."""

from .blocks import Refusal

HISTORY, READ = ("channels:history", "groups:history"), ("channels:read", "groups:read")

METHODS = {
    "apps.connections.open": (),
    "auth.revoke": (),
    "auth.teams.list": (),
    "auth.test": (),
    "oauth.v2.access": (),
    "views.open": (),
    "views.publish": (),
    "views.update": (),
    "chat.delete": ("chat:write",),
    "chat.postMessage": ("chat:write",),
    "chat.update": ("chat:write",),
    "conversations.history": HISTORY,
    "conversations.replies": HISTORY,
    "conversations.info": READ,
    "conversations.members": READ,
    "users.conversations": READ,
    "users.info": ("users:read",),
    "users.list": ("users:read",),
}

EVENTS = {
    "app_home_opened": None,
    "app_uninstalled": None,
    "tokens_revoked": None,
    "message.channels": "channels:history",
    "message.groups": "groups:history",
    "reaction_added": "reactions:read",
    "reaction_removed": "reactions:read",
    "user_change": "users:read",
    **dict.fromkeys(["member_joined_channel", "member_left_channel"], "channels:read"),
    **dict.fromkeys(["channel_id_changed", "channel_shared", "channel_unshared"], "channels:read"),
    **{
        f"{kind}_{change}": f"{kind}s:read"
        for kind in ("channel", "group")
        for change in ("archive", "deleted", "left", "rename", "unarchive")
    },
}


def check_method(method, room, granted):
    needed = METHODS[method]
    if room and needed in (HISTORY, READ):
        needed = [needed[room.private]]
    if not set(needed) <= set(granted):
        raise Refusal("missing_scope")


def subscription_for(event):
    """None for direct messages, which tests send to see them ignored."""
    if event["type"] != "message":
        return event["type"]
    return {"channel": "message.channels", "group": "message.groups"}.get(event.get("channel_type"))
