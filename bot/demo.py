"""Takes the bundled sample chat through the store, the labeller and the digest, and shows each step."""

from collections.abc import Iterator
from datetime import UTC
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from bot.conversations.archive import Archive
from bot.conversations.quoting import one_line, shortened
from bot.digest.content import Digest
from bot.digest.formats import render
from bot.files.sources import read_events
from bot.labelling.worker import Labeller
from bot.models import LazyModels, load_judge
from bot.settings import ModelSettings
from bot.store.database import open_database
from bot.store.directory import channels_where
from bot.store.history import Period
from bot.transfer import import_events
from bot.wording import counted, kind_of

SAMPLE = Path(__file__).with_name("sample_chat.jsonl")

_COLOURS = ("cyan", "yellow", "magenta", "green", "blue", "red")
_TEXT_WIDTH = 76


async def demo(settings: ModelSettings) -> str:
    models = LazyModels(settings)
    await models()  # First, so that a download has the terminal to itself.
    with TemporaryDirectory() as folder, open_database(f"sqlite:///{folder}/demo.db") as database:
        import_events(database, read_events(SAMPLE))
        (channel,) = await database.read(channels_where)
        await Labeller(database, models).catch_up(channel)
        found = await database.read(Archive(load_judge(settings)).during, [channel], Period())
    that_night = max(each.last_active for each in found).replace(hour=21, minute=0)
    return "\n".join(_shown(Digest.of(channel.key, channel.name, found, that_night)))


def _shown(digest: Digest) -> Iterator[str]:
    conversations = sorted(digest.conversations, key=lambda each: each.messages[0].time)
    tags = {
        each.key: click.style(f"[{number:2}]", colour, bold=True)
        for number, (each, colour) in enumerate(zip(conversations, cycle(_COLOURS)), 1)
    }
    yield "This chat is invented, and its people are fictional. The sorting is the model's own."
    yield _heading("1. The tangled stream, with the conversation that each message was put in")
    stream = ((entry, each.key) for each in conversations for entry in each.entries)
    for entry, key in sorted(stream, key=lambda placed: placed[0].position):
        message = entry.message
        text = shortened(one_line(message.text), _TEXT_WIDTH)
        yield f"{tags[key]} {message.time:%H:%M} {message.user:>10}  {text}"
    yield _heading("2. The conversations")
    for each in conversations:
        size, title = counted(len(each.messages), "message"), shortened(each.title, _TEXT_WIDTH - 15)
        yield f"{tags[each.key]} {kind_of(each, digest.now):19} {size:>11}  {title}"
    yield _heading("3. The digest")
    yield render([digest], "text", UTC)


def _heading(text: str) -> str:
    return f"\n{click.style(text, bold=True)}\n"
