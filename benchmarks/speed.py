"""Times Unbraid's commands, its live labelling and one BERT-base pass, on the same chat.

Usage: python -m benchmarks.speed CHAT_LINES
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from bot.events import Posted
from bot.files.channels import channels_in
from bot.files.sources import read_events
from bot.labelling.reader import UNFROZEN
from bot.labelling.worker import Labeller
from bot.models import LazyModel, load_model
from bot.settings import ModelSettings
from bot.store.database import open_database
from bot.store.ingest import store_events

BERT = "google-bert/bert-base-uncased"
CPU = ModelSettings(device="cpu")
WARM_UP = 600


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


@torch.inference_mode()
def bert(texts: Sequence[str]) -> tuple[float, float]:
    """Milliseconds a message in length-sorted batches of 32, and singly."""
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(BERT),
        transformers.AutoModel.from_pretrained(BERT),
    )
    tokenize = partial(tokenizer, truncation=True, max_length=64, padding=True, return_tensors="pt")
    ordered = sorted(texts, key=lambda text: tokenize(text)["input_ids"].numel())

    def encode(batch: Sequence[str]) -> float:
        return milliseconds(lambda: model(**tokenize(batch)))

    encode(ordered[:32])
    bulk = sum(encode(ordered[start : start + 32]) for start in range(0, len(ordered), 32))
    return bulk / len(texts), statistics.median(encode([text]) for text in texts[:64])


def command(folder: str, *arguments: str) -> float:
    environment = os.environ | {
        "UNBRAID_DATABASE_URL": f"sqlite:///{folder}/db",
        "UNBRAID_MODEL_DEVICE": "cpu",
    }
    line = [Path(sys.executable).with_name("unbraid"), *arguments]
    return milliseconds(partial(subprocess.run, line, env=environment, stdout=subprocess.DEVNULL, check=True))


def library(events: Sequence[Posted]) -> float:
    stream = load_model(CPU).stream()
    return statistics.median([milliseconds(partial(stream.add, event.message)) for event in events][WARM_UP:])


async def worker(folder: str, events: Sequence[Posted]) -> float:
    """From a stored message to its stored label."""
    with open_database(f"sqlite:///{folder}/live") as database:
        labeller, times = Labeller(database, LazyModel(CPU)), []
        for event in events:
            await database.write(store_events, [event])
            start = time.perf_counter()
            await labeller.step()
            times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[WARM_UP:])


def main(file: str) -> None:
    channels = channels_in(read_events(Path(file))).values()
    events = [event for channel in channels for event in channel]
    live = max(channels, key=len)[: WARM_UP + 6 * UNFROZEN]
    with TemporaryDirectory() as folder:
        commands = {
            "label FILE": command(folder, "label", file),
            "label FILE --live": command(folder, "label", file, "--live"),
            "digest FILE": command(folder, "digest", file),
            "import FILE": command(folder, "import", file),
            "digest, labelling the import": command(folder, "digest"),
            "export": command(folder, "export"),
        }
        threads = torch.get_num_threads()
        singles = {"library": library(live), "worker": asyncio.run(worker(folder, live))}
    # Loading the model left PyTorch one thread.
    torch.set_num_threads(threads)
    batched, single = bert([event.message.text for event in events[:: max(1, len(events) // 512)]])
    print(f"{len(events):,} messages. BERT-base: {batched:.1f} ms each in batches, {single:.1f} ms singly.")
    for name, total in commands.items():
        seconds, each = total / 1000, total / len(events)
        print(f"unbraid {name:30} {seconds:6.1f} s {1000 / each:8,.0f}/s {batched / each:6.0f} x BERT")
    for name, median in singles.items():
        print(f"one live message, {name:20} {median:6.1f} ms median {single / median:15.0f} x BERT")


if __name__ == "__main__":
    main(sys.argv[1])
