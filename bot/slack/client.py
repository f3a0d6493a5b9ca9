"""Slack's Web API, with errors that an operator can act on."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.http_retry.builtin_async_handlers import AsyncRateLimitErrorRetryHandler
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from bot.errors import UnbraidError
from bot.settings import SlackSettings
from bot.slack.translate import Identity

_UNCERTAIN = (None, "fatal_error", "internal_error", "request_timeout", "service_unavailable")


class SlackError(UnbraidError):
    def __init__(self, message: str, code: str | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        """Why the call certainly failed. None if the call may have taken effect."""
        self.retry_after = retry_after

    @property
    def may_pass(self) -> bool:
        return self.code in (None, "unreachable", "ratelimited", "token_expired", "invalid_cursor")


def web_client(settings: SlackSettings, token: str | None = None) -> AsyncWebClient:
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
        if code in _UNCERTAIN:
            raise SlackError(f"Slack failed on {what} ({code or 'no valid answer'}).") from None
        wait = float(error.response.headers.get("Retry-After", 0))
        raise SlackError(f"Slack refused {what}: {code}.", code, wait) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        code = "unreachable" if isinstance(error, aiohttp.ClientConnectorError) else None
        raise SlackError(f"Could not reach Slack for {what} ({type(error).__name__}).", code) from None


async def every(name: str, first_page: Awaitable[AsyncSlackResponse]) -> list[Any]:
    """The items under that name, on every page."""
    with calling_slack(f"the list of {name}"):
        return [item async for page in await first_page for item in page[name]]


async def identify(client: AsyncWebClient) -> Identity:
    with calling_slack("SLACK_BOT_TOKEN"):
        found = await client.auth_test()
    return Identity(workspace_of(found), found["user_id"], found.get("bot_id"), found.get("url"))


def workspace_of(who: AsyncSlackResponse) -> str:
    """From the answer of auth.test. An organisation-wide install counts as one workspace."""
    return str(who["enterprise_id"] if who.get("is_enterprise_install") else who["team_id"])
