"""What a tuned model learned from. It is kept in the model's folder, and holds no message or name."""

import json
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from bot.errors import UnbraidError

FILE = "tuning.json"


class Provenance(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    base: str
    """The version of the model that tuning started from."""
    workspace: str | None
    """None for a file that names none."""
    read_at: AwareDatetime
    learned_until: AwareDatetime
    """Messages from then on were held out."""

    @classmethod
    def read(cls, folder: Path) -> "Provenance | None":
        """None if the model is not a tuned one."""
        try:
            return cls.model_validate_json((folder / FILE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise UnbraidError(f"Cannot read {folder / FILE}: {error.strerror}.") from error
        except ValidationError as error:
            raise UnbraidError(f"{folder / FILE} is damaged, or from a newer release.") from error

    def files(self) -> dict[str, bytes]:
        return {FILE: self.model_dump_json(indent=2).encode() + b"\n"}

    def setting(self, folder: Path) -> str:
        """The lines of the settings file that put it to work."""
        key, value = (
            json.dumps(each, ensure_ascii=False)
            for each in (self.workspace or "the workspace's id", str(folder.resolve()))
        )
        return f"[model.workspaces]\n{key} = {value}"
