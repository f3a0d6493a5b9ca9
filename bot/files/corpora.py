"""Labelled corpora: chat lines with gold labels, and the field's two annotation formats."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from scipy.cluster.hierarchy import DisjointSet

from bot.errors import UnbraidError
from bot.files.chat_lines import ChatLine, read_lines
from bot.files.opening import open_bytes
from disentangle.messages import Example, Gold, Intent, Message, Status

_IRC_LOG, _IRC_LINKS = ".ascii.txt", ".annotation.txt"
_IRC_LINE = re.compile(
    r"(?:\[(?P<hour>\d\d):(?P<minute>\d\d)\] +(?:<(?P<user>[^>]*)>|\*? *(?P<actor>\S*))"
    r"|=== *(?P<subject>\S*))(?P<text>.*)"
)
_IRC_LINK = re.compile(r"(\d{1,9})\s+(\d{1,9})(?:\s+-)?")
# Not tied to line starts: in the published file, two records share a line.
_SLACK_RECORD = re.compile(r"T(\d+) (\d{1,10}) (\S+) : ")
_UNDATED = datetime(2000, 1, 1, tzinfo=UTC)


class _GoldLabel(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    conversation: str
    replies_to: tuple[str, ...] = ()
    intent: Intent | None = None
    status: Status | None = None
    answer: str | None = None


class _CorpusLine(ChatLine):
    gold: _GoldLabel | None = None


def read_corpus(path: Path) -> list[list[Example]]:
    """Its channels, each in time order. The name of the file says which format it is in."""
    if path.is_dir():
        if not (logs := sorted(path.glob(f"*{_IRC_LOG}"))):
            raise UnbraidError(f"{path} holds no *{_IRC_LOG} logs. Name a folder of them, or a corpus file.")
        return [_irc_channel(log) for log in logs]
    if path.name.endswith((_IRC_LOG, _IRC_LINKS)):
        return [_irc_channel(path)]
    if path.name.lower().endswith((".annot", ".annot.gz")):
        channels = [list(_slack_examples(path))]
    else:
        channels = _chat_line_channels(path)
    return [sorted(examples, key=lambda example: example.message.time) for examples in channels]


def _chat_line_channels(path: Path) -> list[list[Example]]:
    channels = defaultdict(list)
    for line in read_lines(path, _CorpusLine):
        event = line.event()
        channels[event.channel].append(Example(event.message, Gold(**dict(line.gold)) if line.gold else None))
    return list(channels.values())


def _irc_channel(path: Path) -> list[Example]:
    """Kummerfeld et al.'s format: a log, and beside it the links between its line numbers."""
    stem = path.name.removesuffix(_IRC_LOG).removesuffix(_IRC_LINKS)
    links = path.with_name(stem + _IRC_LINKS)
    messages = list(_irc_messages(path.with_name(stem + _IRC_LOG)))
    parents, conversations = defaultdict(list), DisjointSet(message.id for message in messages)
    for number, line in _lines(links):
        link = _IRC_LINK.fullmatch(line)
        ends = [str(end) for end in sorted(map(int, link.groups()))] if link else []
        if not ends or not all(end in conversations for end in ends):
            raise UnbraidError(f"{links}, line {number}: not two line numbers of the log.")
        parents[ends[1]].append(ends[0])
        conversations.merge(*ends)
    return [
        Example(m, Gold(conversations[m.id], tuple(parents[m.id])) if m.id in parents else None)
        for m in messages
    ]


def _irc_messages(path: Path) -> Iterator[Message]:
    parsed = [(number, _IRC_LINE.fullmatch(line)) for number, line in _lines(path)]
    clock = [timedelta(hours=int(m["hour"]), minutes=int(m["minute"])) for _, m in parsed if m and m["hour"]]
    time, stamps = _UNDATED + min(clock[:1], default=timedelta()), iter(clock)
    for number, match in parsed:
        if match is None:
            raise UnbraidError(f"{path}, line {number}: not a line such as [12:34] <nick> text.")
        if match["hour"]:
            # Some logs use a twelve-hour clock, and none says when the day turns.
            time += (_UNDATED + next(stamps) - time) % timedelta(hours=12)
        user = match["user"] or match["actor"] or match["subject"] or ""
        yield Message(str(number - 1), user, match["text"].strip(), time, system=not match["hour"])


def _slack_examples(path: Path) -> Iterator[Example]:
    """Chatterjee et al.'s format: conversation, seconds from the start, speaker and text."""
    for number, line in _lines(path):
        before, *fields = _SLACK_RECORD.split(line + " ")
        if before:
            raise UnbraidError(f"{path}, line {number}: not a line such as T12 3600 name : text.")
        for start in range(0, len(fields), 4):
            conversation, seconds, user, text = fields[start : start + 4]
            message = Message(
                f"{number}.{start}", user, text.strip(), _UNDATED + timedelta(seconds=int(seconds))
            )
            yield Example(message, Gold(conversation))


def _lines(path: Path) -> list[tuple[int, str]]:
    """Those that are not blank, with their numbers. The published files hold broken UTF-8."""
    with open_bytes(path) as file:
        lines = [raw.decode("utf-8-sig", "replace").strip() for raw in file]
    return [(number, line) for number, line in enumerate(lines, 1) if line]
