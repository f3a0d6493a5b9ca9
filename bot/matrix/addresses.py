"""The ways that people name a room."""

import re
from urllib.parse import unquote

from bot.errors import UnbraidError

_MATRIX = re.compile(r"(?:https?://[^#\s]+#/(?:room/)?)?(?P<room>#[^\s/?:]+:[^\s/?]+|![^\s/?]+)(?:[/?]\S*)?")
_GITTER = re.compile(
    r"(?:(?:https?://)?(?:www\.)?gitter\.im/)?(?P<path>[\w.-]+(?:/[\w.-]+){1,2})/?(?:\?\S*)?"
)


def room_address(name: str) -> str:
    """An alias or an id."""
    name = unquote(name.strip())
    if found := _MATRIX.fullmatch(name):
        return found["room"]
    if (found := _GITTER.fullmatch(name)) and not found["path"].startswith("gitter.im/"):
        return f"#{found['path'].replace('/', '_')}:gitter.im"
    raise UnbraidError(
        f"{name!r} in MATRIX_ROOMS is not a room. "
        "Give a Gitter URL, org/repo, an alias such as #help:gitter.im, or an id."
    )


def is_listed(user: str, allowed: list[str]) -> bool:
    """`allowed` holds user ids, and servers."""
    server = user.partition(":")[2]
    return any(each.lower() in (user.lower(), server.lower(), f"*:{server.lower()}") for each in allowed)
