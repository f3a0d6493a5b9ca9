"""What the HTML report shows of a channel, beyond its digest."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from bot.conversations.conversation import Conversation, Quote
from bot.conversations.statistics import Statistics
from bot.digest.content import Digest
from bot.wording import counted, duration

_MESSAGE_LENGTH = 1000
_MOST_BARS = 60
_MONDAY = datetime(1969, 12, 29)  # noqa: DTZ001
_STEPS = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
    "four weeks": timedelta(weeks=4),
    "year": timedelta(weeks=52),
}
# Successive multiples of the golden angle never land near one another.
_HUE_STEP = 137.5


class Bar(NamedTuple):
    start: str
    height: float
    """From 0 to 1."""
    label: str


class Chart(NamedTuple):
    title: str
    top: str
    bars: list[Bar]


class Report:
    def __init__(self, digest: Digest, zone: tzinfo) -> None:
        self.digest, self._zone = digest, zone
        self.statistics = Statistics.of(digest.conversations)
        by_start = sorted(digest.conversations, key=lambda each: each.entries[0].position)
        self.numbers = {each: number for number, each in enumerate(by_start, 1)}
        quoted = ((each, each.quote(entry, _MESSAGE_LENGTH)) for each in by_start for entry in each.entries)
        self.stream: list[tuple[Conversation, Quote]] = sorted(
            quoted, key=lambda pair: pair[1].entry.position
        )
        self.places = {quote.message.id: place for place, (_, quote) in enumerate(self.stream)}
        self.start, self.end = self.stream[0][1].message.time, self.stream[-1][1].message.time
        fitting = (name for name, step in _STEPS.items() if self.end - self.start < _MOST_BARS * step)
        self._unit = next(fitting, "year")

    def hue(self, conversation: Conversation) -> int:
        return round(self.numbers[conversation] * _HUE_STEP) % 360

    @property
    def charts(self) -> list[Chart]:
        volume = Counter(self._bar_of(quote.message.time) for _, quote in self.stream)
        asked = defaultdict(list)
        for each in self.digest.conversations:
            asked[self._bar_of(each.asked.message.time)].append(each)
        counts = {bar: Statistics.of(group) for bar, group in asked.items()}
        rates = {bar: each.answer_rate for bar, each in counts.items() if each.answer_rate is not None}
        waits = {
            bar: each.usual_wait.total_seconds()
            for bar, each in counts.items()
            if each.usual_wait is not None
        }
        return [
            self._chart("Messages", dict(volume), lambda count: counted(int(count), "message")),
            self._chart("Questions answered", rates, lambda rate: f"{rate:.0%}", top=1),
            self._chart("Median time to first answer", waits, lambda wait: duration(timedelta(seconds=wait))),
        ]

    def _chart(
        self, title: str, values: dict[int, float], label: Callable[[float], str], top: float = 0
    ) -> Chart:
        top = top or max(values.values(), default=0)
        form = "%d %b %H:%M" if self._unit == "hour" else "%d %b %Y"
        bars = [
            Bar(
                (_MONDAY + bar * _STEPS[self._unit]).strftime(form),
                values.get(bar, 0) / (top or 1),
                label(values[bar]) if bar in values else "none",
            )
            for bar in range(self._bar_of(self.start), self._bar_of(self.end) + 1)
        ]
        return Chart(f"{title}, by {self._unit}", label(top) if values else "", bars)

    def _bar_of(self, time: datetime) -> int:
        return (time.astimezone(self._zone).replace(tzinfo=None) - _MONDAY) // _STEPS[self._unit]
