"""Tells from a file's content what kind of chat it holds, and reads it."""

import io
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo
from pathlib import Path

from tqdm import tqdm

from bot.errors import UnbraidError
from bot.events import ChannelKey, Event, Posted, is_called
from bot.files.bundles import open_bundle
from bot.files.chat_lines import read_chat_lines
from bot.files.irc import looks_like_irc, read_irc
from bot.files.opening import open_bytes
from bot.files.records import Skipped
from bot.matrix.export import ELEMENT_FILE, looks_like_element, read_element
from bot.slack.export import SlackExport
from bot.wording import counted, no_such_channel

log = logging.getLogger(__name__)

_HEAD_BYTES = 65_536
_KINDS = "chat lines, a Slack export (ZIP or folder), an Element room export (JSON) and IRC logs, in UTF-8"


def read_events(path: Path, wanted: Sequence[str] = (), zone: tzinfo = UTC) -> Iterator[Event]:
    """Of the `wanted` channels, or of all that are not private. `zone` is for logs that name none."""
    skipped = Skipped()
    names: dict[ChannelKey, str | None] = {}
    chosen: dict[ChannelKey, bool] = {}
    early: defaultdict[ChannelKey, list[Event]] = defaultdict(list)
    for event in tqdm(
        _read(path, wanted, zone, skipped), "Reading", leave=False, unit=" records", disable=None
    ):
        if isinstance(event, Posted) and not names.get(event.channel):
            names[event.channel] = name = event.channel_name
            chosen[event.channel] = not wanted or any(is_called(event.channel, name, each) for each in wanted)
            yield from early.pop(event.channel, []) * chosen[event.channel]
        if event.channel not in chosen and wanted:
            # Only a message tells its channel's name.
            early[event.channel].append(event)
        elif chosen.get(event.channel, True):
            yield event
    if skipped.count:
        log.warning("Skipped %s in %s.", counted(skipped.count, "broken record"), path)
    for asked in wanted:
        if not any(is_called(key, name, asked) for key, name in names.items()):
            raise UnbraidError(no_such_channel(asked, [name or key.id for key, name in names.items()]))


def _read(path: Path, wanted: Sequence[str], zone: tzinfo, skipped: Skipped) -> Iterator[Event]:
    # A pipe can be read only once, so it is taken for chat lines.
    head = b"{"
    if path.is_file():
        with open_bytes(path) as file:
            head = file.read(_HEAD_BYTES)
    if path.is_dir() or head.startswith(b"PK"):
        yield from _read_bundle(path, wanted, skipped)
        return
    start = head.decode("utf-8-sig", "replace").lstrip()
    element = looks_like_element(start)
    if element or (not start.startswith("{") and looks_like_irc(start)):
        # Old logs mix encodings, and one bad letter is no reason to lose a line.
        with open_bytes(path) as file, io.TextIOWrapper(file, "utf-8-sig", "replace") as text:
            yield from read_element(text, path, skipped) if element else read_irc(text, path, zone, skipped)
    elif start.startswith("SQLite format"):
        raise UnbraidError(
            f"{path} is a database. If it is slackdump's, run `slackdump convert -f export` on it."
        )
    elif start[:1] in "{" or re.search(r"\.(?:jsonl|ndjson)(?:\.gz)?$", path.name, re.IGNORECASE):
        yield from read_chat_lines(path)
    else:
        raise UnbraidError(f"{path} is in an unknown format. Unbraid reads {_KINDS}.")


def _read_bundle(path: Path, wanted: Sequence[str], skipped: Skipped) -> Iterator[Event]:
    with open_bundle(path) as bundle:
        rooms = [file for file in bundle.files if file.name == ELEMENT_FILE]
        if export := SlackExport.inside(bundle, skipped):
            yield from export.events(wanted)
            return
        if not rooms:
            raise UnbraidError(
                f"{path} is in an unknown format: no channels.json (Slack) or {ELEMENT_FILE} (Element)."
            )
        for file in rooms:
            with bundle.text(file) as text:
                yield from read_element(text, path / file, skipped)
