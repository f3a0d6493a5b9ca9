"""Slack's Web API, with errors that an operator can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient

from bot.errors import UnbraidError
from bot.settings import SlackSettings
from bot.slack.translate import Identity


class SlackError(UnbraidError):
    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        """Why the call certainly failed. None if the call may have taken effect."""


def bot_token(settings: SlackSettings) -> str:
    if not settings.bot_token:
        raise UnbraidError("SLACK_BOT_TOKEN (slack.bot_token) is not set. It is the app's xoxb- token.")
    return settings.bot_token.get_secret_value()


def web_client(settings: SlackSettings) -> AsyncWebClient:
    token = bot_token(settings)
    # Only a 429 is retried. The SDK's default also resends after a dropped connection, which posts twice.
    retries = AsyncRateLimitErrorRetryHandler(max_retry_count=3)
    return AsyncWebClient(token, base_url=f"{str(settings.api_url).rstrip('/')}/", retry_handlers=[retries])


@contextmanager
def calling_slack(what: str) -> Iterator[None]:
    try:
        yield
    except SlackApiError as error:
        answer = getattr(error.response, "data", None)
        code = answer.get("error") if isinstance(answer, dict) else None
        if code in (None, "fatal_error", "internal_error", "request_timeout", "service_unavailable"):
            raise SlackError(f"Slack failed on {what} ({code or 'no valid answer'}).") from None
        raise SlackError(f"Slack refused {what}: {code}.", code) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        code = "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else None
        raise SlackError(f"Could not reach Slack for {what} ({type(error).__name__}).", code) from None


async def identify(client: AsyncWebClient) -> Identity:
    with calling_slack("SLACK_BOT_TOKEN"):
        found = await client.auth_test()
    return Identity(
        found["team_id"], found["user_id"], found.get("bot_id"), found.get("url") or "https://slack.com/"
    )
