"""When a channel gets its digest."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from bot.settings import DigestSettings
from bot.store.directory import Audience, Channel, Standing

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_NAMED_DAYS = {"daily": "mon-sun", "everyday": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_EVERY_DAY = "0123456"


class Schedule(NamedTuple):
    on: bool
    at: time
    zone: ZoneInfo
    days: str
    """Digits, with Monday as 0."""

    @classmethod
    def of(cls, channel: Channel, defaults: DigestSettings) -> "Schedule":
        # People of another organisation would read it.
        on = channel.audience != Audience.SHARED if channel.digest_on is None else channel.digest_on
        return cls(
            on and channel.standing in (Standing.JOINED, None),
            defaults.time if channel.digest_time is None else channel.digest_time,
            ZoneInfo(channel.digest_zone) if channel.digest_zone else defaults.timezone,
            channel.digest_days or _EVERY_DAY,
        )

    def last_due(self, now: datetime) -> tuple[date, datetime]:
        """One moment for each local day, even where clocks skip or repeat its time."""
        today = now.astimezone(self.zone).date()
        days = (today - timedelta(days=back) for back in range(9))
        moments = ((day, datetime.combine(day, self.at, self.zone).astimezone(UTC)) for day in days)
        return next((day, due) for day, due in moments if due <= now and str(day.weekday()) in self.days)

    def __str__(self) -> str:
        if not self.on:
            return "off"
        days = (
            "every day"
            if self.days == _EVERY_DAY
            else ", ".join(DAYS[int(day)][:3].title() for day in self.days)
        )
        return f"{self.at:%H:%M} {self.zone}, {days}"


def parse_days(words: Iterable[str]) -> str | None:
    """From such as mon-fri, sat,sun or weekdays. None if they are not days."""
    chosen: set[int] = set()
    for part in filter(None, re.split(r"[,\s]+", " ".join(words).lower())):
        ends = [_day(name) for name in re.split("[-–]", _NAMED_DAYS.get(part, part), maxsplit=1)]
        first, last = ends[0], ends[-1]
        if first is None or last is None:
            return None
        chosen |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return "".join(map(str, sorted(chosen))) or None


def _day(name: str) -> int | None:
    return next((n for n, day in enumerate(DAYS) if len(name) >= 3 and f"{day}s".startswith(name)), None)
