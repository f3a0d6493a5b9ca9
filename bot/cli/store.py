"""Commands that fill, copy and erase the store."""

import asyncio
from pathlib import Path

import click

from bot.cli.options import FILE, channel_option, config_option, database, settings
from bot.errors import UnbraidError
from bot.wording import counted


@click.command("import")
@click.argument("file", type=FILE)
@channel_option
@config_option
def import_(file: Path, wanted: tuple[str, ...]) -> None:
    """Store the messages of FILE. Importing twice changes nothing."""
    from bot.files.sources import read_events
    from bot.transfer import import_events

    with database() as opened:
        read, added = import_events(opened, read_events(file, wanted, settings().digest.timezone))
    click.echo(f"Read {counted(read, 'message')}; {added:,} new.")


@click.command()
@config_option
def export() -> None:
    """Print every stored message as a chat line, with its label if it has one."""
    from bot.transfer import exported_lines

    with database() as opened:
        for line in exported_lines(opened):
            print(line)


@click.command()
@click.option(
    "--person", "--user", metavar="ID", help="Erase their messages, and store no more. An id or a name."
)
@click.option("--channel", metavar="NAME", help="Erase its messages. An id or a name.")
@click.option(
    "--workspace", metavar="ID", help="Erase it with its tokens; with another option, look only in it."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@config_option
def forget(person: str | None, channel: str | None, workspace: str | None, yes: bool) -> None:
    """Erase a person, a channel or a workspace for good."""
    from bot.forgetting import find_subject

    if (person and channel) or not (person or channel or workspace):
        raise click.UsageError("Give --person, --channel or --workspace.")
    with database() as opened:
        with opened.reading() as connection:
            subject = find_subject(connection, person, channel, workspace)
        if not yes:
            click.confirm(f"Erase {subject.description} for good?", abort=True, err=True)
        with opened.writing() as connection:
            erased = subject.erase(connection)
        asyncio.run(opened.scrub())
    click.echo(f"Erased {counted(erased, 'message')} of {subject.description}.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
def backup(file: Path) -> None:
    """Copy the SQLite store to a new FILE. Safe beside a running bot."""
    from bot.store.engines import back_up

    with database() as opened:
        try:
            back_up(opened.engine, file)
        except OSError as error:
            raise UnbraidError(f"Cannot write {file}: {error.strerror}.") from error
    click.echo(f"Copied the store to {file}.")
