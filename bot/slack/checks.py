"""What `unbraid doctor` checks of Slack."""

from collections.abc import AsyncIterator

from slack_sdk.web.async_client import AsyncWebClient

from bot.doctor import Finding, Level
from bot.events import ChannelKey, is_called
from bot.settings import SlackSettings
from bot.slack.adapter import check_transport, socket_address
from bot.slack.client import SlackError, calling_slack, web_client, workspace_of
from bot.slack.directory import joined_channels
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.manifest import EVENTS_PATH, SCOPES
from bot.store.database import Database
from bot.wording import counted

_NEW_BOT_TOKEN = "Copy the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page."
_NEW_APP_TOKEN = (
    "Under Basic Information, generate an app-level token (xapp-…) with the scope connections:write."
)


async def check_slack(settings: SlackSettings, database: Database | None) -> AsyncIterator[Finding]:
    if token := settings.bot_token.get_secret_value():
        async for finding in _check_workspace(settings, web_client(settings, token), "SLACK_BOT_TOKEN"):
            yield finding
    elif not settings.client_id:
        yield Finding(Level.FAIL, f"SLACK_BOT_TOKEN is not set. {_NEW_BOT_TOKEN}")
    check_transport(settings)
    if not settings.app_token:
        yield Finding(
            Level.OK, f"HTTP mode. Only a request from Slack to {EVENTS_PATH} can test the signing secret."
        )
    else:
        try:
            await socket_address(settings)
            yield Finding(Level.OK, "Socket Mode can connect")
        except SlackError as error:
            yield _failure(error, _NEW_APP_TOKEN)
    if settings.client_id and database:
        installations = Installations(settings, database)
        if not settings.allowed_workspaces:
            yield Finding(
                Level.FAIL, '"Add to Slack" admits nobody. List workspace ids in SLACK_ALLOWED_WORKSPACES.'
            )
        for workspace in await installations.workspaces():
            async for finding in _check_workspace(
                settings, await installations.client(workspace), f"{workspace}'s token"
            ):
                yield finding


async def _check_workspace(
    settings: SlackSettings, client: AsyncWebClient, token: str
) -> AsyncIterator[Finding]:
    try:
        with calling_slack(token):
            who = await client.auth_test()
        if not who.get("bot_id"):
            yield Finding(Level.FAIL, f"{token} is a person's, not the bot's. {_NEW_BOT_TOKEN}")
            return
        workspace = workspace_of(who)
        yield Finding(Level.OK, f"{token} is for {who.get('team')} ({workspace})")
        granted = who.headers.get("x-oauth-scopes")
        if missing := [
            scope
            for scope in SCOPES
            if granted is not None and scope not in granted.replace(" ", "").split(",")
        ]:
            reasons = ", ".join(f"{scope} (to {SCOPES[scope]})" for scope in missing)
            yield Finding(
                Level.FAIL, f"the app lacks {reasons}. Add that under OAuth & Permissions, and reinstall it."
            )
        elif granted:
            yield Finding(Level.OK, "the app has every scope that it needs")
        joined = {
            ChannelKey(PLATFORM, workspace, each["id"]): each.get("name")
            for each in await joined_channels(client, workspace)
        }
    except SlackError as error:
        yield _failure(error, "Reinstall the app." if error.code == "missing_scope" else _NEW_BOT_TOKEN)
        return
    if joined:
        yield Finding(Level.OK, f"the bot is in {counted(len(joined), 'channel')}")
    else:
        yield Finding(Level.WARNING, "the bot is in no channel. Type /invite @Unbraid in one.")
    for asked in settings.channels:
        if not any(is_called(key, name, asked) for key, name in joined.items()):
            yield Finding(
                Level.WARNING,
                f"SLACK_CHANNELS lists {asked}, but the bot is not in it. Type /invite @Unbraid there.",
            )


def _failure(error: SlackError, remedy: str) -> Finding:
    return Finding(
        Level.FAIL, f"{error} {'Check the network and SLACK_API_URL.' if error.may_pass else remedy}"
    )
