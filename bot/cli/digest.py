"""The `digest` command."""

import asyncio
from datetime import UTC, datetime, tzinfo
from pathlib import Path

import click

from bot.cli.options import FILE, channel_option, config_option, database, model_option, settings
from bot.errors import UnbraidError
from bot.spans import parse_span


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "html", "json", "csv"], case_sensitive=False),
    help="[default: text]",
)
@channel_option
@click.option(
    "--since", metavar="WHEN", help="Only conversations active since a date, a time, or 12h, 3d, 2w ago."
)
@click.option("--post", is_flag=True, help="Post what is new in each channel, unless that was done today.")
@model_option
@config_option
def digest(
    file: Path | None, form: str | None, wanted: tuple[str, ...], since: str | None, post: bool
) -> None:
    """Print a digest of FILE or of the store, or post the store's digests."""
    if post and (file or form or since):
        raise click.UsageError("--post posts the store's news, so it takes no FILE, --format or --since.")
    chosen = settings()
    start = parse_since(since, chosen.digest.timezone) if since else None
    from bot.digest import on_demand
    from bot.digest.formats import render

    if file:
        digests = asyncio.run(on_demand.of_file(chosen, file, wanted, start))
    else:
        with database() as opened:
            if post:
                click.echo(asyncio.run(on_demand.post(chosen, opened, wanted)))
                return
            digests = asyncio.run(on_demand.of_store(chosen, opened, wanted, start))
    click.echo(render(digests, form or "text", chosen.digest.timezone))


def parse_since(text: str, zone: tzinfo) -> datetime:
    try:
        if (span := parse_span(text)) is not None:
            return datetime.now(UTC) - span
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UnbraidError(
            f"--since {text!r} is neither a date such as 2026-03-10 nor a span such as 3d."
        ) from None
