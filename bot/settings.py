"""Settings from a TOML file, with environment variables on top."""

import datetime
import difflib
import os
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    SecretStr,
    ValidationError,
)
from pydantic_core import ErrorDetails
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)
from tzlocal import get_localzone

from bot.errors import UnbraidError

DEFAULT_FILE = Path("config.toml")


def parse_time(value: Any) -> datetime.time:
    if isinstance(value, datetime.time):
        return value
    for form in ("%H:%M", "%H:%M:%S", "%I%p", "%I:%M%p"):
        with suppress(ValueError):
            return datetime.datetime.strptime(str(value).replace(" ", ""), form).time()  # noqa: DTZ007
    raise ValueError(f'{value!r} is not a time of day, such as "21:00"')


def parse_zone(value: Any) -> ZoneInfo:
    if isinstance(value, ZoneInfo):
        return value
    if name := _zone_names().get(str(value).strip().casefold()):
        return ZoneInfo(name)
    raise ValueError(f'{value!r} is not a time zone, such as "Europe/Berlin"')


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def _listed(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return [_lower(each) for each in value] if isinstance(value, list) else str(value).strip().lower()


Names = Annotated[list[str], NoDecode, BeforeValidator(_listed)]
Folder = Annotated[Path, AfterValidator(Path.expanduser)]
Role = Literal["ingest", "label", "schedule"]


def _machine_zone() -> ZoneInfo:
    try:
        return get_localzone()
    except (ZoneInfoNotFoundError, ValueError) as error:
        raise UnbraidError(
            "This machine's time zone (TZ) is not a name such as Europe/Berlin. "
            "Set digest.timezone (UNBRAID_DIGEST_TIMEZONE)."
        ) from error


class _Section(BaseSettings):
    model_config = SettingsConfigDict(extra="forbid", env_ignore_empty=True, str_strip_whitespace=True)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


class SlackSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="SLACK_")

    bot_token: SecretStr = SecretStr("")
    app_token: SecretStr = SecretStr("")
    signing_secret: SecretStr = SecretStr("")
    api_url: HttpUrl = HttpUrl("https://slack.com/api/")
    command: Annotated[str, BeforeValidator(lambda name: "/" + _lower(name).lstrip("/"))] = Field(
        "/threads", pattern=r"^/[a-z0-9_-]{1,31}$"
    )
    channels: Names = []
    public_url: HttpUrl | None = None
    client_id: str = ""
    client_secret: SecretStr = SecretStr("")
    encryption_key: SecretStr = SecretStr("")
    allowed_workspaces: Names = []

    @property
    def configured(self) -> bool:
        return bool(self.bot_token or self.app_token or self.signing_secret or self.client_id)


class MatrixSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="MATRIX_")

    homeserver: HttpUrl | None = None
    access_token: SecretStr = SecretStr("")
    user: str = ""
    password: SecretStr = SecretStr("")
    rooms: Names = []
    invites_from: Names = []
    command: str = Field("!threads", pattern=r"^[^\w\s]\S{1,31}$")

    @property
    def configured(self) -> bool:
        return bool(self.homeserver or self.access_token or self.password)


class ModelSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_MODEL_")

    folder: Folder | None = None
    workspaces: dict[str, Folder] = {}
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], BeforeValidator(_lower)] = "auto"

    def tuned_for(self, workspace: str) -> Path | None:
        return next(
            (each for name, each in self.workspaces.items() if name.lower() == workspace.lower()), None
        )


class Rollup(BaseModel):
    model_config = ConfigDict(extra="forbid")

    into: str
    channels: Names
    workspace: str | None = None


class DigestSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_DIGEST_")

    enabled: bool = True
    time: Annotated[datetime.time, BeforeValidator(parse_time)] = datetime.time(21)
    timezone: Annotated[ZoneInfo, BeforeValidator(parse_zone)] = Field(default_factory=_machine_zone)
    rollups: list[Rollup] = []


class SummarySettings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_SUMMARY_")

    url: HttpUrl | None = None
    model: str = "default"
    api_key: SecretStr = SecretStr("")
    timeout: float = Field(30, gt=0)


class Settings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_")

    database_url: SecretStr = Field(
        default_factory=lambda: SecretStr(f"sqlite:///{user_data_path('unbraid') / 'unbraid.db'}")
    )
    host: str = "127.0.0.1"
    port: int = Field(3000, ge=0, le=65535)
    history_days: int = Field(14, ge=1, le=90)
    retention_days: int | None = Field(None, ge=1, le=36_500)
    roles: Annotated[list[Role], NoDecode, BeforeValidator(lambda given: _lower(_listed(given)))] = Field(
        list(get_args(Role)), min_length=1
    )
    metrics_token: SecretStr = SecretStr("")
    log_format: Annotated[Literal["text", "json"], BeforeValidator(_lower)] = "text"
    slack: SlackSettings
    matrix: MatrixSettings
    model: ModelSettings
    digest: DigestSettings
    summary: SummarySettings

    @property
    def history(self) -> datetime.timedelta:
        """How far back the bot reads: never further than it would keep."""
        return datetime.timedelta(days=min(self.history_days, self.retention_days or self.history_days))


_SECTIONS: dict[str, type[_Section]] = {
    "slack": SlackSettings,
    "matrix": MatrixSettings,
    "model": ModelSettings,
    "digest": DigestSettings,
    "summary": SummarySettings,
}


def load_settings(path: Path | None = None) -> Settings:
    path = path or (DEFAULT_FILE if DEFAULT_FILE.is_file() else None)
    for name, section in _SECTIONS.items():
        if os.environ.get(variable := f"UNBRAID_{name.upper()}"):
            meant = section.model_config["env_prefix"] + next(iter(section.model_fields)).upper()
            raise UnbraidError(f"{variable} is not a setting. Did you mean {meant}?")
    try:
        written = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        return Settings.model_validate({name: {} for name in _SECTIONS} | written)
    except OSError as error:
        raise UnbraidError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UnbraidError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UnbraidError(f"{path} is not valid TOML: {error}.") from error
    except SettingsError as error:
        raise UnbraidError(f"An environment variable is not valid JSON: {error}.") from None
    except ValidationError as error:
        raise UnbraidError(_explained(error.errors()[0], path)) from None


def _explained(problem: ErrorDetails, path: Path | None) -> str:
    """Leaves out the rejected value, which may be a token."""
    path_to = [part for part in problem["loc"] if isinstance(part, str)]
    name = ".".join(path_to)
    if problem["type"] == "extra_forbidden":
        known = [*Settings.model_fields]
        known += [
            f"{title}.{field}" for title, section in _SECTIONS.items() for field in section.model_fields
        ]
        close = difflib.get_close_matches(name.lower(), known, 1)
        return f"{path}: unknown setting {name}." + (f" Did you mean {close[0]}?" if close else "")
    section, key = (_SECTIONS[path_to[0]], path_to[1]) if len(path_to) > 1 else (Settings, path_to[0])
    variable = section.model_config["env_prefix"] + key.upper()
    return f"Bad setting {name} ({variable}): {problem['msg'].removeprefix('Value error, ')}."
