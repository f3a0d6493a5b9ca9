"""Times live labelling: one message early and late in a channel's life, and many busy channels at once.

Usage: python -m benchmarks.live CHAT_LINES
"""

import asyncio
import statistics
import sys
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.baseline import Bert, milliseconds
from benchmarks.filled_store import fill, read_once
from bot.events import ChannelKey, Posted
from bot.files.chat_lines import read_chat_lines
from bot.labelling.worker import Labeller
from bot.models import LazyModels, load_model
from bot.settings import ModelSettings
from bot.store.database import Database, open_database
from bot.store.ingest import store_events
from bot.store.labelling import unlabelled
from disentangle.messages import Message, Record

CPU = ModelSettings(device="cpu")
AGES = 200, 100_000
BUSY_CHANNELS, THEIR_PAST, ROUNDS = 1000, 100, 8
TURNS, A_TURN = 10, 20

_numbers = count()


def renewed(messages: Iterable[Message]) -> Iterator[Message]:
    for message in messages:
        yield replace(message, id=f"new {next(_numbers)}", time=datetime.now(UTC))


async def drain(database: Database, labeller: Labeller, events: list[Posted]) -> float:
    """Milliseconds from stored messages to their stored labels."""
    await database.write(store_events, events)
    start = time.perf_counter()
    await labeller.step()
    return 1000 * (time.perf_counter() - start)


async def singly(database: Database, chat: Sequence[Posted], bert: Bert) -> None:
    """All take turns on the same messages, since a machine's speed drifts."""
    model, labeller, read = load_model(CPU), Labeller(database, LazyModels(CPU)), read_once(chat)
    streams, keys = (
        {age: model.stream() for age in AGES},
        {age: ChannelKey("file", "", str(age)) for age in AGES},
    )
    for age in AGES:
        past = list(islice(cycle(read), age))
        records = map(
            Record, renewed([message for message, _ in past]), [reading.vector for _, reading in past]
        )
        deque(streams[age].read(list(records)), 0)
        fill(database, read, {keys[age]: (datetime.now(UTC) - timedelta(days=9), datetime.now(UTC))}, age)
        await drain(database, labeller, [Posted(keys[age], *renewed([chat[0].message]))])
    times, sample = defaultdict(list), [event.message for event in chat[:: len(chat) // (TURNS * A_TURN)]]
    for turn in range(TURNS):
        messages = sample[turn::TURNS][:A_TURN]
        times["BERT-base"] += [bert.singly([each.text]) for each in messages]
        for age in AGES:
            times[f"Library, after {age:,}"] += [
                milliseconds(partial(streams[age].add, m)) for m in renewed(messages)
            ]
            for message in renewed(messages):
                times[f"Worker, after {age:,}"].append(
                    await drain(database, labeller, [Posted(keys[age], message)])
                )
    for name, each in times.items():
        median = statistics.median(each)
        print(
            f"{name:24} {median:6.2f} ms median {statistics.median(times['BERT-base']) / median:6.1f} x BERT"
        )


async def together(database: Database, chat: Sequence[Posted]) -> None:
    """Every channel gets one message a round."""
    labeller, messages = Labeller(database, LazyModels(CPU)), [event.message for event in chat]
    keys = [ChannelKey("file", "", f"busy {number}") for number in range(BUSY_CHANNELS)]
    span = datetime.now(UTC) - timedelta(days=1), datetime.now(UTC)
    fill(database, read_once(chat), dict.fromkeys(keys, span), THEIR_PAST)

    def arrivals(turn: int) -> list[Posted]:
        return list(map(Posted, keys, renewed(islice(cycle(messages), turn, None, 19))))

    # Opening every channel takes so long that the first ones go idle again, so it may take a few rounds.
    for turn in count(ROUNDS):
        await drain(database, labeller, arrivals(turn))
        if not (await database.read(unlabelled))[0]:
            break
        while (await database.read(unlabelled))[0]:
            await labeller.step()
    took = sum([await drain(database, labeller, arrivals(turn)) for turn in range(ROUNDS)])
    assert not (await database.read(unlabelled))[0]
    model, sample = load_model(CPU), messages[:: len(messages) // 3000]
    bulk = len(sample) / milliseconds(lambda: deque(model.label(sample), 0))
    rate = len(keys) * ROUNDS / took
    print(
        f"{len(keys):,} busy channels, through the worker: {1000 * rate:,.0f}/s, or {rate / bulk:.0%} of "
        f"the bulk rate of {1000 * bulk:,.0f}/s. {psutil.Process().memory_info().rss // 1_000_000} MB."
    )


async def main(file: str) -> None:
    chat = list(read_chat_lines(Path(file)))
    bert = Bert()
    with TemporaryDirectory() as folder, open_database(f"sqlite:///{folder}/one") as database:
        await singly(database, chat, bert)
    del bert
    with TemporaryDirectory() as folder, open_database(f"sqlite:///{folder}/many") as database:
        await together(database, chat)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
