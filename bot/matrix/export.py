"""Element's export of a room."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from bot.errors import UnbraidError
from bot.events import Event, Posted, people_in, storable
from bot.files.records import JsonArray, Skipped
from bot.matrix.translate import Payload, display_names, part, short_name, translate
from bot.settings import MatrixSettings
from bot.wording import counted

log = logging.getLogger(__name__)

ELEMENT_FILE = "export.json"

_MESSAGES = r'"messages"\s*:\s*\['
_OWN_KEY = re.compile(r'"(?:room_name|room_creator|exported_by|origin_server_ts)"\s*:')


def looks_like_element(head: str) -> bool:
    """A chat line may have such keys too, among others."""
    found = re.search(_MESSAGES, head)
    return bool(
        head.startswith("{") and found and _OWN_KEY.search(head) and '"ts"' not in head[: found.start()]
    )


def read_element(text: IO[str], path: Path, skipped: Skipped) -> Iterator[Event]:
    array = JsonArray(text, path, skipped, _MESSAGES)
    try:
        name = storable(str(json.loads(array.header + "]}").get("room_name") or path.stem))
    except (ValueError, RecursionError):
        raise UnbraidError(f'{path} is not an Element export: it has no valid "messages" list.') from None
    names: dict[str, str] = {}
    room, encrypted = name, 0

    def translated(record: Payload) -> list[Event]:
        nonlocal room, encrypted
        room = storable(record.get("room_id") or room)
        names.update(display_names([record]))
        content = part(record, "content")
        if content and (record["type"] == "m.room.encrypted" or content.get("msgtype") == "m.bad.encrypted"):
            encrypted += 1
            return []
        event = translate(room, record)
        if not isinstance(event, Posted):
            return [event] if event else []
        if event.message.text.split()[0].lower() == MatrixSettings.model_fields["command"].default:
            return []
        known = {user: names.get(user) or short_name(user) for user in people_in(event.message)}
        message = replace(event.message, user_name=known.pop(event.message.user))
        return [replace(event, message=message, channel_name=name, mentioned=tuple(known.items()))]

    yield from array.translated(translated)
    if encrypted:
        log.warning("%s holds %s that Element could not decrypt.", path, counted(encrypted, "message"))
