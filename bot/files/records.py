"""Reads the records of exports, and accounts for those that are broken."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any, TypeVar

log = logging.getLogger(__name__)

MAX_RECORD = 4_000_000
"""In characters."""

_CHUNK = 1 << 18
_REPORTED = 20
_BETWEEN = re.compile(r"[\s,]*")

_Result = TypeVar("_Result")


class Skipped:
    def __init__(self) -> None:
        self.count = 0

    def note(self, file: object, line: int, cause: str) -> None:
        self.count += 1
        if self.count <= _REPORTED:
            log.warning("%s, line %d: %s.", file, line, cause)


class JsonArray:
    """A JSON array, read one record at a time. The standard parser alone says where in a file a record is."""

    def __init__(self, text: IO[str], name: object, skipped: Skipped, opening: str = r"\A\s*\[") -> None:
        """`opening` matches up to the array's bracket."""
        self._text, self._name, self._skipped = text, name, skipped
        self._buffer = text.read(_CHUNK)
        found = re.search(opening, self._buffer)
        self._start = found.end() if found else None
        self.header = self._buffer[: self._start or 0]

    def translated(self, translate: Callable[[Any], Iterable[_Result]]) -> Iterator[_Result]:
        """A record that `translate` trips over is skipped."""
        for line, record in self._records():
            try:
                results = list(translate(record))
            except KeyError as error:
                self._skipped.note(self._name, line, f"skipped a record that lacks {error}")
            except (AttributeError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
                self._skipped.note(self._name, line, "skipped a record with a value of the wrong kind")
            else:
                yield from results

    def _records(self) -> Iterator[tuple[int, Any]]:
        if self._start is None:
            # Some programs write an empty list as null.
            if self._buffer.strip() not in ("", "null"):
                self._skipped.note(self._name, 1, "skipped the file, which is not a JSON list")
            return
        decode, buffer, counted, line, place = json.JSONDecoder().raw_decode, self._buffer, 0, 1, self._start
        while True:
            place = _BETWEEN.match(buffer, place).end()  # type: ignore[union-attr]
            line, counted = line + buffer.count("\n", counted, place), place
            if buffer.startswith("]", place):
                return
            try:
                record, place = decode(buffer, place)
            except (ValueError, RecursionError) as error:
                more = self._text.read(_CHUNK) if len(buffer) - place < MAX_RECORD else ""
                if not more:
                    line += buffer.count("\n", place, getattr(error, "pos", place))
                    self._skipped.note(
                        self._name, line, "skipped the rest of the file: broken or oversized JSON"
                    )
                    return
                buffer, counted, place = buffer[place:] + more, 0, 0
            else:
                yield line, record
