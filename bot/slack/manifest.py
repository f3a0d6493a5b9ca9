"""The app's manifest: the fewest scopes that its features need."""

import json
from typing import Any
from urllib.parse import quote, urlencode

from bot.settings import SlackSettings

EVENTS_PATH, INSTALL_PATH, REDIRECT_PATH = "/slack/events", "/slack/install", "/slack/oauth_redirect"
SHORTCUT = "show_conversation"

SCOPES = {
    "channels:history": "read public channels that it is invited to",
    "channels:read": "know their names and members",
    "chat:write": "post digests",
    "commands": "take the command and the shortcut",
    "groups:history": "read private channels that it is invited to",
    "groups:read": "know their names and members",
    "reactions:read": "see the check mark that solves a question",
    "users:read": "show names, and know admins and guests",
}

EVENTS = (
    *("message.channels", "message.groups", "reaction_added", "reaction_removed"),
    *("member_joined_channel", "member_left_channel", "user_change"),
    *(
        f"{kind}_{change}"
        for kind in ("channel", "group")
        for change in ("rename", "archive", "unarchive", "deleted", "left")
    ),
    *("channel_id_changed", "channel_shared", "channel_unshared"),
    *("app_home_opened", "app_uninstalled", "tokens_revoked"),
)


def manifest(
    settings: SlackSettings, public_url: str | None, *, rotate_tokens: bool = False
) -> dict[str, Any]:
    """For HTTP if there is a `public_url`, else for Socket Mode."""
    base = (public_url or "").rstrip("/")
    site = base or str(settings.public_url or "").rstrip("/")

    def routed(key: str) -> dict[str, str]:
        return {key: base + EVENTS_PATH} if base else {}

    command = {
        "command": settings.command,
        "description": "See conversations and unanswered questions",
        "usage_hint": "[3d] [open] [mine] [#channel] [search WORDS] [help]",
        "should_escape": True,
    }
    shortcut = {
        "name": "Show conversation",
        "type": "message",
        "callback_id": SHORTCUT,
        "description": "See the conversation that this message is part of",
    }
    return {
        "display_information": {
            "name": "Unbraid",
            "description": "Untangles busy channels and lists the questions nobody answered",
        },
        "features": {
            "app_home": {"home_tab_enabled": True, "messages_tab_enabled": False},
            "bot_user": {"display_name": "Unbraid"},
            "shortcuts": [shortcut],
            "slash_commands": [command | routed("url")],
        },
        "oauth_config": {"scopes": {"bot": list(SCOPES)}}
        | ({"redirect_urls": [site + REDIRECT_PATH]} if site else {}),
        "settings": {
            "event_subscriptions": {"bot_events": list(EVENTS), **routed("request_url")},
            "interactivity": {"is_enabled": True, **routed("request_url")},
            "org_deploy_enabled": bool(site),
            "socket_mode_enabled": not base,
            "token_rotation_enabled": rotate_tokens,
        },
    }


def creation_link(app: dict[str, Any]) -> str:
    query = {"new_app": 1, "manifest_json": json.dumps(app, separators=(",", ":"))}
    return f"https://api.slack.com/apps?{urlencode(query, quote_via=quote)}"
