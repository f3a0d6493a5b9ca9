"""Lengths of time as people type them."""

import re
from datetime import timedelta

_SPAN = re.compile(r"(\d{1,5}) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def parse_span(text: str) -> timedelta | None:
    """Such as 12h, 3d or 2 weeks."""
    span = _SPAN.fullmatch(text.strip().lower())
    return int(span[1]) * _UNITS[span[2][0]] if span else None
