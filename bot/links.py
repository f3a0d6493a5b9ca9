"""Where a message can be opened."""

from bot.events import Posted
from bot.matrix import links as matrix
from bot.slack import links as slack


def link_to(event: Posted) -> str | None:
    """None where its workspace is unknown."""
    platform = {slack.PLATFORM: slack, matrix.PLATFORM: matrix}.get(event.channel.platform)
    return platform.link_to(event) if platform else None
