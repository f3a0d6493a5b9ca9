"""What a button or menu stands for. It comes back from a client, so nothing in it grants access."""

import json
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter

from bot.commands.requests import Browse, Correct, Fix, Request, Show, parse

BROWSE, SHOW = "browse", "show"


class Action(NamedTuple):
    verb: str
    """`BROWSE`, `SHOW` or a `Fix`."""
    channel: str
    subject: str
    """What was typed, or a message."""
    target: str = ""
    page: int = 0

    @staticmethod
    def unpack(value: str) -> "Action":
        return _ACTION.validate_json(value)

    def packed(self) -> str:
        return json.dumps(self, ensure_ascii=False, separators=(",", ":"))

    def request(self) -> Request:
        """Raises ValueError if it stands for none."""
        if self.verb == SHOW:
            return Show(self.subject, self.page)
        if self.verb != BROWSE:
            return Correct(Fix(self.verb), self.subject, self.target)
        if not isinstance(request := parse(self.subject), Browse):
            raise ValueError(self.verb)
        return replace(request, page=self.page)


_ACTION = TypeAdapter(Action)
