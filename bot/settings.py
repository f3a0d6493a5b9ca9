"""Settings from a TOML file, with environment variables on top."""

import datetime
import difflib
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, HttpUrl, SecretStr, ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict
from tzlocal import get_localzone

from bot.errors import UnbraidError

DEFAULT_FILE = Path("config.toml")


def _time_of_day(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return value
    for form in ("%H:%M", "%H:%M:%S"):
        try:
            return datetime.datetime.strptime(str(value).strip(), form).time()  # noqa: DTZ007
        except ValueError:
            continue
    raise ValueError(f'{value!r} is not a time on the 24-hour clock, such as "21:00"')


def _time_zone(value: Any) -> Any:
    if isinstance(value, ZoneInfo):
        return value
    names = {name.casefold(): name for name in available_timezones()}
    if name := names.get(str(value).strip().casefold()):
        return name
    raise ValueError(f'{value!r} is not a time zone, such as "Europe/Berlin"')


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


class ModelSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_MODEL_")

    folder: Path | None = None
    device: Annotated[Literal["auto", "cpu", "cuda"], BeforeValidator(lambda v: str(v).strip().lower())] = (
        "auto"
    )


class DigestSettings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_DIGEST_")

    enabled: bool = True
    time: Annotated[datetime.time, BeforeValidator(_time_of_day)] = datetime.time(21)
    timezone: Annotated[ZoneInfo, BeforeValidator(_time_zone)] = Field(default_factory=_machine_zone)


class Settings(_Section):
    model_config = SettingsConfigDict(env_prefix="UNBRAID_")

    database_url: SecretStr = Field(
        default_factory=lambda: SecretStr(f"sqlite:///{user_data_path('unbraid') / 'unbraid.db'}")
    )
    host: str = "127.0.0.1"
    port: int = Field(3000, ge=0, le=65535)
    slack: SlackSettings
    model: ModelSettings
    digest: DigestSettings


_SECTIONS: dict[str, type[_Section]] = {
    "slack": SlackSettings,
    "model": ModelSettings,
    "digest": DigestSettings,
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
    except ValidationError as error:
        raise UnbraidError(_explained(error.errors()[0], path)) from None


def _explained(problem: ErrorDetails, path: Path | None) -> str:
    """Leaves out the rejected value, which may be a token."""
    *parents, key = map(str, problem["loc"])
    name = ".".join([*parents, key])
    if problem["type"] == "extra_forbidden":
        known = [*Settings.model_fields]
        known += [
            f"{title}.{field}" for title, section in _SECTIONS.items() for field in section.model_fields
        ]
        close = difflib.get_close_matches(name.lower(), known, 1)
        return f"{path}: unknown setting {name}." + (f" Did you mean {close[0]}?" if close else "")
    prefix = (_SECTIONS[parents[0]] if parents else Settings).model_config["env_prefix"]
    return f"Bad setting {name} ({prefix}{key.upper()}): {problem['msg'].removeprefix('Value error, ')}."
