"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bot.settings import Settings

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _remember(context: click.Context, option: click.Parameter, path: Path | None) -> None:
    if path:
        context.meta[str(option.name)] = path


_setting = partial(click.option, type=click.Path(path_type=Path), callback=_remember, expose_value=False)
config_option = _setting(
    "--config", metavar="FILE", help="The settings file. [default: config.toml, if present]"
)
model_option = _setting("--model", metavar="DIR", help="A model folder to use instead of the configured one.")


def settings() -> "Settings":
    """The settings, as the options of the running command shape them."""
    from bot.settings import load_settings

    given = click.get_current_context().meta
    loaded = load_settings(given.get("config"))
    loaded.model.folder = given.get("model", loaded.model.folder)
    return loaded
