"""The Bolt app."""

import logging
from collections.abc import Awaitable, Callable

from slack_bolt import BoltResponse
from slack_bolt.async_app import AsyncApp
from slack_bolt.authorization import AuthorizeResult

from bot.logs import log_failure
from bot.settings import SlackSettings
from bot.slack.client import web_client
from bot.slack.events import Events
from bot.slack.installations import Installations
from bot.slack.interactions import Interactions
from bot.slack.translate import Payload

log = logging.getLogger(__name__)


def bolt_app(
    settings: SlackSettings, installations: Installations, events: Events, interactions: Interactions
) -> AsyncApp:
    async def take_event(body: Payload, next_: Callable[[], Awaitable[None]]) -> BoltResponse | None:
        """Bolt acknowledges an event before a listener runs, so events are stored here instead.

        Anything but a 200 leaves the event unacknowledged, and Slack sends it again.
        """
        is_event = body.get("type") in ("event_callback", "app_rate_limited")
        if not is_event or (body.get("event") or {}).get("type") == "app_home_opened":
            await next_()
            return None
        try:
            await events.take(body)
        except Exception as error:
            log_failure(log, f"Could not store event {body.get('event_id')!r}", error)
            return BoltResponse(status=500)
        return BoltResponse(status=200)

    async def authorize(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult | None:
        who = await installations.identity(team_id, enterprise_id)
        return who and AuthorizeResult(
            enterprise_id=None, team_id=who.workspace, bot_user_id=who.user, bot_id=who.bot
        )

    # Bolt warns of harmless things, and its errors can quote payloads.
    quiet = logging.getLogger("slack_bolt")
    quiet.setLevel(logging.CRITICAL)
    signing_secret = settings.signing_secret.get_secret_value()
    app = AsyncApp(
        name="unbraid",
        client=web_client(settings),
        logger=quiet,
        signing_secret=signing_secret,
        # Socket Mode has no signatures, and its requests never come through the HTTP route.
        request_verification_enabled=bool(signing_secret),
        before_authorize=take_event,
        authorize=authorize,  # type: ignore[arg-type]
    )
    interactions.register(app)
    return app
