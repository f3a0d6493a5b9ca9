"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from bot.settings import Settings
    from bot.store.database import Database

FILE = click.Path(exists=True, path_type=Path)


def _remember(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    if path:
        context.meta[str(option.name)] = path


_setting = partial(click.option, type=click.Path(path_type=Path), callback=_remember, expose_value=False)
config_option = _setting(
    "--config", metavar="FILE", help="The settings file. [default: config.toml, if present]"
)
model_option = _setting("--model", metavar="DIR", help="A model folder to use instead of the configured one.")
channel_option = click.option(
    "--channel",
    "wanted",
    multiple=True,
    metavar="NAME",
    help="Only this channel. Can be repeated. An export's private channels are read only if named.",
)


def settings() -> "Settings":
    """The settings, as the options of the running command shape them."""
    from bot.settings import load_settings

    given = click.get_current_context().meta
    loaded = load_settings(given.get("config"))
    if "model" in given:
        loaded.model.folder, loaded.model.workspaces = given["model"].expanduser(), {}
    return loaded


def database() -> "AbstractContextManager[Database]":
    from bot.store.database import open_database

    return open_database(settings().database_url.get_secret_value())
