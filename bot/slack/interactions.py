"""Answers the command, its buttons, the shortcut and the App Home."""

import asyncio
import logging
import re
from datetime import UTC, datetime

from slack_bolt.async_app import AsyncAck, AsyncApp, AsyncBoltContext, AsyncRespond

from bot.commands.access import Caller
from bot.commands.desk import Desk
from bot.commands.replies import Notice
from bot.commands.requests import Browse, Request, Show, parse
from bot.events import ChannelKey, storable
from bot.logs import log_failure
from bot.slack import render, views
from bot.slack.actions import Action
from bot.slack.client import calling_slack
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.manifest import SHORTCUT
from bot.slack.markup import to_plain
from bot.slack.translate import Payload

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 1.5
"""Slack allows three for an acknowledgement, and for opening a window."""

_ANYTHING = re.compile("")
_CHANNEL = re.compile(r"<#(\w+)(?:\|[^<>]*)?>")


class Interactions:
    def __init__(self, desk: Desk, installations: Installations) -> None:
        self._desk, self._installations = desk, installations

    def register(self, app: AsyncApp) -> None:
        app.command(_ANYTHING)(self._command)
        app.action(_ANYTHING)(self._action)
        app.shortcut(SHORTCUT)(self._shortcut)
        app.event("app_home_opened")(self._home)
        app.error(_failed)

    async def _command(
        self, ack: AsyncAck, respond: AsyncRespond, command: Payload, context: AsyncBoltContext
    ) -> None:
        caller = _caller(context, command["user_id"], command["channel_id"])
        typed = storable(to_plain(_CHANNEL.sub(r"#\1", command.get("text") or "")))
        answer = asyncio.create_task(self._desk.answer(caller, parse(typed)))
        prompt, _ = await asyncio.wait([answer], timeout=PATIENCE_SECONDS)
        if not prompt:
            await ack()
        await (ack if prompt else respond)(**render.reply(await answer, caller.here.id, datetime.now(UTC)))

    async def _action(
        self, ack: AsyncAck, respond: AsyncRespond, body: Payload, context: AsyncBoltContext
    ) -> None:
        await ack()
        chosen = body["actions"][0]
        try:
            action = Action.unpack((chosen.get("selected_option") or chosen).get("value") or "")
            request = action.request()
        except ValueError:
            log.warning("Ignored a button that is not one of ours.")
            return
        caller = _caller(context, body["user"]["id"], action.channel)
        if isinstance(request, Browse):
            answer = await self._desk.answer(caller, request)
            await respond(replace_original=True, **render.reply(answer, caller.here.id, datetime.now(UTC)))
            return
        await self._show(caller, request, body)
        if (body.get("view") or {}).get("type") == "modal" and not isinstance(request, Show):
            await self._publish_home(caller)

    async def _shortcut(self, ack: AsyncAck, body: Payload, context: AsyncBoltContext) -> None:
        await ack()
        await self._show(
            _caller(context, body["user"]["id"], body["channel"]["id"]), Show(body["message"]["ts"]), body
        )

    async def _home(self, event: Payload, context: AsyncBoltContext) -> None:
        if event.get("tab", "home") == "home":
            await self._publish_home(_caller(context, event["user"], ""))

    async def _publish_home(self, caller: Caller) -> None:
        view = views.home(await self._desk.browser.home(caller), datetime.now(UTC))
        client = await self._installations.client(caller.here.workspace)
        with calling_slack("the App Home"):
            await client.views_publish(user_id=caller.user, view=view)

    async def _show(self, caller: Caller, request: Request, body: Payload) -> None:
        """In the window that is open, or else in a new one."""
        answer = asyncio.create_task(self._desk.answer(caller, request))
        client, view = await self._installations.client(caller.here.workspace), body.get("view") or {}
        with calling_slack("the conversation's window"):
            if view.get("type") != "modal":
                prompt, _ = await asyncio.wait([answer], timeout=PATIENCE_SECONDS)
                first = views.modal(answer.result() if prompt else Notice("One moment…"), datetime.now(UTC))
                view = (await client.views_open(trigger_id=body["trigger_id"], view=first))["view"]
                if prompt:
                    return
            await client.views_update(view_id=view["id"], view=views.modal(await answer, datetime.now(UTC)))


def _caller(context: AsyncBoltContext, user: str, channel: str) -> Caller:
    """The workspace is the one that the request was authorised for."""
    assert context.authorize_result and context.authorize_result.team_id
    return Caller(user, ChannelKey(PLATFORM, context.authorize_result.team_id, channel))


async def _failed(error: Exception) -> None:
    log_failure(log, "Could not answer an interaction", error)
