"""Text logs such as `[12:34] <nick> text`."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import partial
from pathlib import Path
from typing import IO

from bot.errors import UnbraidError
from bot.events import FILE_PLATFORM, ChannelKey, Posted, storable
from bot.files.records import MAX_RECORD, Skipped
from disentangle import Message

_YEAR_FIRST = r"(?P<year>(?:19|20)\d\d)[-/.]?(?P<month>[01]\d)[-/.]?(?P<day>[0-3]\d)"
_STAMP = re.compile(
    rf"[\[(]?(?:(?:{_YEAR_FIRST}|(?P<ambiguous>\d\d?[-/.]\d\d?[-/.]\d{{2,4}})"
    r"|(?P<named_day>[A-Z]{3} +\d\d?))\]?[ T,]+\[?)?"
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?(?: ?(?P<half>[AP])M)?"
    r"(?P<offset>Z|[+-]\d\d:?\d\d)?[\])]?\s+",
    re.IGNORECASE,
)
_SAID = re.compile(r"<[ @+%~&]?(?P<user>[^<>]{1,80})>:?\s?(?P<text>.*)|\*\s+(?P<actor>\S+) (?P<action>.*)")
_COMINGS = (
    r"(?:Joins|Parts|Quits): |Now talking"
    r"|\S+ (?:\(\S+\) )?(?:has (?:joined|left|quit)|is now known|sets mode|Quit)"
)
_NOTICE = re.compile(
    rf"(?:\*\*\*|-!-|===|<?--+>?|\*(?=\s+(?:{_COMINGS})))\s+"
    r"(?:(?:Joins|Parts|Quits): )?(?P<user>\S+)\s*(?P<text>.*)"
)
_NEW_DAY = re.compile(
    r"(?:---|\*\*\*\*|Session) .{0,40}?(?P<month>[A-Z][a-z]{2}) +(?P<day>\d\d?) (?:[\d:]+ )?(?P<year>\d{4})$"
)
_COLOURS = re.compile("\x1b\\[[\\d;]*m|\x03(?:\\d\\d?(?:,\\d\\d?)?)?|[\x02\x0f\x16\x1d\x1f]")
_UNDATED = date(2000, 1, 1)
_CLOCK_JITTER = timedelta(minutes=65)
_HALF_DAY = timedelta(hours=12)


def looks_like_irc(head: str) -> bool:
    stamps = ((_STAMP.match(line), line) for line in map(str.strip, head.splitlines()))
    return any(
        stamp and (_SAID.match(line, stamp.end()) or _NOTICE.match(line, stamp.end()))
        for stamp, line in stamps
    )


def read_irc(text: IO[str], path: Path, zone: tzinfo, skipped: Skipped) -> Iterator[Posted]:
    """The file is one channel. Where lines have no date, its path or its headings may."""
    stem, folders = Path(path.name.removesuffix(".gz")).stem, path.resolve().parent.parts
    name = re.sub(_YEAR_FIRST, "", stem).strip("#-_. ") or folders[-1].removeprefix("#")
    channel = ChannelKey(FILE_PLATFORM, "", storable(name))
    dated = re.search(_YEAR_FIRST, stem) or re.search(rf"{_YEAR_FIRST}$", "/".join(folders[-3:]))
    clock, repeats = _Clock(dated), Counter[str]()
    for number, raw in enumerate(iter(partial(text.readline, MAX_RECORD), ""), 1):
        if len(raw) == MAX_RECORD:
            raise UnbraidError(f"{path}, line {number}: longer than {MAX_RECORD:,} characters.")
        line = storable(_COLOURS.sub("", raw)).replace("\xa0", " ").strip()
        stamp = _STAMP.match(line)
        if stamp and stamp["ambiguous"]:
            raise UnbraidError(
                f"{path}, line {number}: {stamp['ambiguous']} must have its year first, as in 2026-03-10."
            )
        rest = line[stamp.end() :] if stamp else line
        try:
            if not line or (not stamp and clock.turn_to(line)):
                continue
            said = _NOTICE.match(rest) or (stamp and _SAID.match(rest))
            local = clock.read(stamp) if stamp else clock.last
            offset = stamp and stamp["offset"] and datetime.strptime(stamp["offset"].upper(), "%z").tzinfo
        except ValueError:
            said = None
        if not said:
            skipped.note(path, number, "skipped a line that is not such as [12:34] <nick> text")
            continue
        user, words = (said["user"], said["text"]) if said["user"] else (said["actor"], said["action"])
        # Made of its content, so that importing a longer copy of the log adds only what is new.
        mark = f"{local:%Y%m%dT%H%M%S}-{zlib.crc32(f'{user} {words}'.encode()):08x}"
        repeats[mark] += 1
        when = local.replace(tzinfo=offset or zone).astimezone(UTC)
        identity = mark + f"-{repeats[mark]}" * (repeats[mark] > 1)
        yield Posted(channel, Message(identity, user.strip(), words, when, system=said.re is _NOTICE))


class _Clock:
    def __init__(self, named: re.Match[str] | None) -> None:
        self.last = datetime.combine(_UNDATED, time())
        self._has_24_hours = False
        with suppress(ValueError):
            self.last = datetime.combine(_date(named), time()) if named else self.last

    def turn_to(self, heading: str) -> bool:
        if found := _NEW_DAY.match(heading):
            self.last = datetime.strptime(" ".join(found.groups()), "%b %d %Y")  # noqa: DTZ007
        return found is not None

    def read(self, stamp: re.Match[str]) -> datetime:
        hour = int(stamp["hour"])
        if stamp["half"]:
            hour = hour % 12 + 12 * (stamp["half"].upper() == "P")
        self._has_24_hours |= bool(stamp["half"]) or not 1 <= hour <= 12
        day = _date(stamp) if stamp["year"] else self.last.date()
        if stamp["named_day"]:
            day = datetime.strptime(f"{stamp['named_day']} {day.year}", "%b %d %Y").date()  # noqa: DTZ007
            day = day.replace(day.year + (day < self.last.date()))
        now = datetime.combine(day, time(hour, int(stamp["minute"]), int(stamp["second"] or 0)))
        while not stamp["year"] and now < self.last:
            # A small step back is a clock being set. A large one is midnight, or noon on a twelve-hour clock.
            turn = 2 * _HALF_DAY if self._has_24_hours else _HALF_DAY
            now = self.last if self.last - now < _CLOCK_JITTER else now + turn
        self.last = now
        return now


def _date(found: re.Match[str]) -> date:
    return date(int(found["year"]), int(found["month"]), int(found["day"]))
