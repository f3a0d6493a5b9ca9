"""The `digest` command."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bot.cli.options import FILE, config_option, model_option, settings
from bot.errors import UnbraidError
from bot.events import ChannelKey

if TYPE_CHECKING:
    from bot.digest.content import Digest
    from bot.settings import Settings
    from bot.store.directory import Channel

_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}
_NAMED_IN_ERROR = 12


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "json"], case_sensitive=False),
    help="[default: text]",
)
@click.option(
    "--channel", "wanted", multiple=True, metavar="NAME", help="Only this channel. Can be repeated."
)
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
    if post:
        asyncio.run(_post(chosen, wanted))
        return
    from bot.digest.formats import render

    start = parse_since(since, chosen.digest.timezone) if since else None
    digests = _of_file(chosen, file, wanted, start) if file else asyncio.run(_of_store(chosen, wanted, start))
    click.echo(render(digests, form or "text", chosen.digest.timezone))


def parse_since(text: str, zone: tzinfo) -> datetime:
    try:
        if span := re.fullmatch(r"(\d+) ?([hdw])", text.strip().lower()):
            return datetime.now(UTC) - int(span[1]) * _UNITS[span[2]]
        time = datetime.fromisoformat(text.strip())
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UnbraidError(
            f"--since {text!r} is neither a date such as 2026-03-10 nor a span such as 3d."
        ) from None


def _of_file(chosen: "Settings", file: Path, wanted: Sequence[str], since: datetime | None) -> list["Digest"]:
    from bot.digest.sources import digests_of_entries
    from bot.files.channels import labelled, read_channels
    from bot.models import load_model

    channels = read_channels(file)
    keys = _matching({key: events[-1].channel_name for key, events in channels.items()}, wanted)
    return list(
        digests_of_entries(labelled({key: channels[key] for key in keys}, load_model(chosen.model)), since)
    )


async def _of_store(chosen: "Settings", wanted: Sequence[str], since: datetime | None) -> list["Digest"]:
    from bot.digest.sources import stored_digest
    from bot.labeller import Labeller
    from bot.models import LazyModel
    from bot.store.database import open_database
    from bot.store.directory import all_channels
    from bot.store.history import Period

    async with open_database(chosen.database_url.get_secret_value()) as database:
        async with database.reading() as connection:
            channels = await all_channels(connection)
        labeller = Labeller(database, LazyModel(chosen.model))
        return [
            await stored_digest(database, labeller, each, Period(since)) for each in _among(channels, wanted)
        ]


async def _post(chosen: "Settings", wanted: Sequence[str]) -> None:
    from bot.digest.posting import Publisher, Result, report
    from bot.labeller import Labeller
    from bot.models import LazyModel
    from bot.slack.adapter import SlackAdapter
    from bot.store.database import open_database

    async with open_database(chosen.database_url.get_secret_value()) as database:
        slack = await SlackAdapter.sign_in(chosen.slack, database)
        await slack.names.fill()
        publisher = Publisher(database, Labeller(database, LazyModel(chosen.model)), slack.destination)
        today = datetime.now(chosen.digest.timezone).date()
        results = await publisher.publish(today, _among(await publisher.channels(), wanted))
    if results[Result.FAILED]:
        raise UnbraidError(report(results))
    click.echo(report(results))


def _among(channels: list["Channel"], wanted: Sequence[str]) -> list["Channel"]:
    keys = set(_matching({channel.key: channel.name for channel in channels}, wanted))
    return [channel for channel in channels if channel.key in keys]


def _matching(names: Mapping[ChannelKey, str | None], wanted: Sequence[str]) -> list[ChannelKey]:
    """The channels whose id or name is wanted; all of them if none is."""

    def plain(name: str) -> str:
        return name.removeprefix("#").casefold()

    found: dict[ChannelKey, None] = {}
    for asked in wanted:
        keys = [key for key, name in names.items() if plain(asked) in (plain(key.id), plain(name or key.id))]
        if not keys:
            known = [repr(name or key.id) for key, name in names.items()]
            listed = ", ".join(known[:_NAMED_IN_ERROR] + ["…"] * (len(known) > _NAMED_IN_ERROR))
            raise UnbraidError(f"There is no channel {asked!r}. Channels: {listed or 'none'}.")
        found |= dict.fromkeys(keys)
    return list(found if wanted else names)
