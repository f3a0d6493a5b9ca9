"""Counts of what was asked and answered."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from statistics import median
from typing import NamedTuple

from bot.conversations.conversation import Conversation
from disentangle import Status


class Statistics(NamedTuple):
    """Remarks count only towards messages and people."""

    messages: int
    people: int
    statuses: Counter[Status]
    usual_wait: timedelta | None
    """The median time to a first answer."""

    @classmethod
    def of(cls, conversations: Iterable[Conversation]) -> "Statistics":
        listed = list(conversations)
        waits = [wait.total_seconds() for each in listed if (wait := each.wait_for_answer) is not None]
        return cls(
            sum(len(each.entries) for each in listed),
            len({user for each in listed for user in each.speakers}),
            Counter(each.status for each in listed if not each.minor),
            timedelta(seconds=median(waits)) if waits else None,
        )

    @property
    def conversations(self) -> int:
        return self.statuses.total()

    @property
    def questions(self) -> int:
        return self.conversations - self.statuses[Status.NONE]

    @property
    def answer_rate(self) -> float | None:
        return 1 - self.statuses[Status.OPEN] / self.questions if self.questions else None
