"""The `label` command."""

from pathlib import Path

import click

from bot.cli.options import FILE, channel_option, config_option, model_option, settings


@click.command()
@click.argument("file", type=FILE)
@click.option("--live", is_flag=True, help="Use only earlier messages, as the bot does when one arrives.")
@channel_option
@model_option
@config_option
def label(file: Path, live: bool, wanted: tuple[str, ...]) -> None:
    """Print a label line for each message of FILE."""
    from bot.files.channels import channels_in, labelled
    from bot.files.chat_lines import label_line
    from bot.files.sources import read_events
    from bot.models import load_models

    chosen = settings()
    channels = channels_in(read_events(file, wanted, chosen.digest.timezone))
    for entry in labelled(channels, load_models(chosen.model, channels), live=live):
        print(label_line(entry.event, entry.label))
