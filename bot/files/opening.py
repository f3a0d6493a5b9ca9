"""Opens input files."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from bot.errors import UnbraidError


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Unzips a .gz file. A failure to read, at any point, names the file."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (OSError, EOFError, zlib.error) as error:
        raise UnbraidError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
