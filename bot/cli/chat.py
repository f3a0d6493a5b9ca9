"""Commands that read and write chat lines."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import click

from bot.cli.options import FILE, config_option, model_option, settings


@click.command()
@click.argument("file", type=FILE)
@click.option("--live", is_flag=True, help="Use only earlier messages, as the bot does when one arrives.")
@model_option
@config_option
def label(file: Path, live: bool) -> None:
    """Print a label line for each message of FILE."""
    from bot.files.channels import labelled, read_channels
    from bot.files.chat_lines import label_line
    from bot.models import load_model

    chosen, channels = settings().model, read_channels(file)
    for entry in labelled(channels, load_model(chosen), live=live):
        print(label_line(entry.event.channel, entry.label))


@click.command("import")
@click.argument("file", type=FILE)
@config_option
def import_(file: Path) -> None:
    """Store the messages of FILE. Importing twice changes nothing."""
    from bot.store.database import open_database
    from bot.transfer import import_file
    from bot.wording import counted

    async def store() -> tuple[int, int]:
        async with open_database(settings().database_url.get_secret_value()) as database:
            return await import_file(database, file)

    read, added = asyncio.run(store())
    click.echo(f"Read {counted(read, 'message')}; {added:,} new.")


@click.command()
@config_option
def export() -> None:
    """Print every stored message as a chat line, with its label if it has one."""
    from bot.store.database import open_database
    from bot.transfer import exported_lines

    async def write() -> None:
        url = settings().database_url.get_secret_value()
        async with open_database(url) as database, aclosing(exported_lines(database)) as lines:
            async for line in lines:
                print(line)

    asyncio.run(write())
