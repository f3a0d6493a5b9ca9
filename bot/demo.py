"""Takes the bundled sample chat through the store, the labeller and the digest, and shows each step."""

from collections.abc import Iterator
from datetime import UTC
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bot.conversations.quoting import one_line, shortened
from bot.digest.content import Digest
from bot.digest.formats import render
from bot.digest.sources import stored_digest
from bot.labeller import Labeller
from bot.models import LazyModel
from bot.settings import ModelSettings
from bot.store.database import open_database
from bot.store.directory import all_channels
from bot.store.history import Period
from bot.transfer import import_file
from bot.wording import counted, kind_of

SAMPLE = Path(__file__).with_name("sample_chat.jsonl")

_COLOURS = ("cyan", "yellow", "magenta", "green", "blue", "red")
_TEXT_WIDTH = 76


async def demo(settings: ModelSettings) -> str:
    model = LazyModel(settings)
    await model()  # First, so that a download has the terminal to itself.
    with TemporaryDirectory() as folder:
        async with open_database(f"sqlite:///{folder}/demo.db") as database:
            await import_file(database, SAMPLE)
            async with database.reading() as connection:
                (channel,) = await all_channels(connection)
            digest = await stored_digest(database, Labeller(database, model), channel, Period())
    return "\n".join(_shown(digest))


def _shown(digest: Digest) -> Iterator[str]:
    conversations = sorted(digest.conversations, key=lambda each: each.messages[0].time)
    tags = {
        each.key: click.style(f"[{number:2}]", colour, bold=True)
        for number, (each, colour) in enumerate(zip(conversations, cycle(_COLOURS)), 1)
    }
    yield "This chat is invented, and its people are fictional. The sorting is the model's own."
    yield _heading("1. The tangled stream, with the conversation that each message was put in")
    stream = ((message, each.key) for each in conversations for message in each.messages)
    for message, key in sorted(stream, key=lambda placed: placed[0].time):
        text = shortened(one_line(message.text), _TEXT_WIDTH)
        yield f"{tags[key]} {message.time:%H:%M} {message.user:>10}  {text}"
    yield _heading("2. The conversations")
    for each in conversations:
        size, title = counted(len(each.messages), "message"), shortened(each.title, _TEXT_WIDTH - 6)
        yield f"{tags[each.key]} {kind_of(each):10} {size:>11}  {title}"
    yield _heading("3. The digest")
    yield render([digest], "text", UTC)


def _heading(text: str) -> str:
    return f"\n{click.style(text, bold=True)}\n"
