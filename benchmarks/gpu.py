"""Times the GPU path from text to labels, beside BERT-base on the same card.

Usage: python -m benchmarks.gpu CHAT_LINES
"""

import statistics
import sys
from collections import deque
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch

from benchmarks.baseline import Bert, milliseconds
from bot.files.chat_lines import read_chat_lines
from disentangle import Disentangler
from disentangle.bulk import crew, processes_for
from disentangle.runtimes import suit_process

CHANNELS, EACH = 180, 4000
BUSY = 256


def main(file: str) -> None:
    messages = [event.message for event in read_chat_lines(Path(file))]
    texts, model = [message.text for message in messages], Disentangler.load()
    print(torch.cuda.get_device_name() if model.device.type == "cuda" else model.device)
    plain, half = Bert(str(model.device)), Bert(str(model.device), torch.half)
    batched, single = plain.batched(texts[:8192]), plain.singly(texts[1000:1200])
    half.batched(texts[:8192], 512)
    print(f"BERT-base, float32: {1000 / batched:,.0f}/s in batches of 32; {single:.2f} ms singly")
    print(f"BERT-base, float16: {1000 / half.batched(texts[:8192], 512):,.0f}/s in batches of 512")
    suit_process()

    def report(name: str, count: int, took: float) -> None:
        print(f"{name}: {1000 * count / took:,.0f}/s, {batched * count / took:.1f} x BERT", flush=True)

    stream = model.stream()
    live = statistics.median([milliseconds(partial(stream.add, each)) for each in messages[:2000]][1000:])
    print(f"One live message: {live:.2f} ms median, {single / live:.1f} x BERT")

    streams = [model.stream() for _ in range(BUSY)]
    rounds = [[(each, messages[37 * n + turn]) for n, each in enumerate(streams)] for turn in range(40)]
    times = [milliseconds(partial(model.add_each, arrivals)) for arrivals in rounds]
    report(f"Live, {BUSY} channels at once", BUSY, statistics.median(times))

    deque(model.label(messages[:1000]), 0)
    report("One channel", len(messages), milliseconds(lambda: deque(model.label(messages), 0)))

    starts = islice(cycle(range(0, len(messages) - EACH, 101)), CHANNELS)
    channels = [messages[start : start + EACH] for start in starts]
    count = processes_for(model, channels)
    with crew(model, count) as started:
        for name in ("start-up included", "once started"):
            took = milliseconds(lambda: deque(started.label(channels), 0))
            report(f"{CHANNELS} channels, {count} processes, {name}", CHANNELS * EACH, took)


if __name__ == "__main__":
    main(sys.argv[1])
