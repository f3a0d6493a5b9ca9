"""A ZIP or a folder, as the JSON files in it."""

import io
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from bot.errors import UnbraidError

MAX_EXPANSION = 200
"""Chat's JSON packs to about a tenth."""

_ALWAYS_SAFE_BYTES = 20_000_000


class Bundle:
    def __init__(self, path: Path, openers: Mapping[str, Callable[[], IO[bytes]]]) -> None:
        self.path = path
        # macOS spells accents its own way, and adds a shadow of each file.
        named = {
            PurePosixPath(unicodedata.normalize("NFC", name)): opener for name, opener in openers.items()
        }
        self._openers = {
            n: o for n, o in named.items() if "__MACOSX" not in n.parts and not n.name.startswith("._")
        }
        self.files = sorted(self._openers)

    @contextmanager
    def text(self, file: PurePosixPath) -> Iterator[IO[str]]:
        try:
            with io.TextIOWrapper(self._openers[file](), "utf-8-sig") as text:
                yield text
        except UnicodeDecodeError:
            raise UnbraidError(f"{self.path / file} is not UTF-8 text. Save it as UTF-8.") from None
        except (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
            raise UnbraidError(f"Cannot read {self.path / file}: {error}.") from error


@contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    if path.is_dir():
        files = (file for file in path.rglob("*.[jJ][sS][oO][nN]") if file.is_file())
        yield Bundle(path, {file.relative_to(path).as_posix(): partial(io.FileIO, file) for file in files})
        return
    with ExitStack() as stack:
        try:
            # Slack writes names in UTF-8 without saying so.
            archive = stack.enter_context(zipfile.ZipFile(path, metadata_encoding="utf-8"))
        except (OSError, zipfile.BadZipFile, UnicodeDecodeError) as error:
            raise UnbraidError(
                f"Cannot read {path} as a ZIP ({error}). Unzip it, and name the folder."
            ) from error
        members = [member for member in archive.infolist() if member.filename.lower().endswith(".json")]
        # The reader stops at a member's declared size, so the declarations can be trusted.
        if sum(member.file_size for member in members) > max(
            MAX_EXPANSION * path.stat().st_size, _ALWAYS_SAFE_BYTES
        ):
            raise UnbraidError(
                f"{path} would unpack to over {MAX_EXPANSION} times its size, as a ZIP bomb does."
            )
        if any(member.flag_bits & 1 for member in members):
            raise UnbraidError(f"{path} needs a password. Unzip it, and name the folder.")
        yield Bundle(path, {m.filename.replace("\\", "/"): partial(archive.open, m) for m in members})
