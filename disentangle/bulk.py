"""Labels many whole channels. A GPU outruns one Python process, so a large job gets several to feed it."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import cache, partial
from itertools import accumulate, chain, pairwise, starmap
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

import torch

from disentangle.messages import Label, Message
from disentangle.model import Disentangler
from disentangle.runtimes import is_out_of_memory, suit_process

log = logging.getLogger(__name__)

Channels = Sequence[Sequence[Message]]

# A process takes about as long to start as one takes to label this many.
_WORTH_STARTING = 50_000
_MOST_PROCESSES = 16
_GPU_BYTES_EACH = 2 << 30
_MESSAGES_A_TASK = 2000


def label_channels(model: Disentangler, channels: Channels, *, live: bool = False) -> Iterator[Label]:
    """As `model.label` on each in turn. It may start processes, so call it under a `__main__` guard."""
    done = 0
    if (count := processes_for(model, channels)) > 1:
        try:
            with crew(model, count) as started:
                for label in started.label(channels, live=live):
                    done += 1
                    yield label
        except RuntimeError as error:
            if not (isinstance(error, BrokenProcessPool) or is_out_of_memory(error)):
                raise
            log.warning("A labelling process died or ran out of memory. One process does the rest.")
    ends = accumulate(map(len, channels))
    yield from _labels(model, [each for each, end in zip(channels, ends, strict=True) if end > done], live)


def processes_for(model: Disentangler, channels: Channels) -> int:
    """One channel cannot be shared out."""
    sizes = [len(channel) for channel in channels]
    if model.device.type != "cuda" or sum(sizes) - max(sizes, default=0) < _WORTH_STARTING:
        return 1
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    room = torch.cuda.mem_get_info(model.device)[0] // _GPU_BYTES_EACH
    return min(_MOST_PROCESSES, cores, room, -(-sum(sizes) // max(sizes)))


class Crew:
    def __init__(self, pool: ProcessPoolExecutor, folder: Path, device: str) -> None:
        self._pool, self._work = pool, partial(_work, folder, device)

    def label(self, channels: Channels, *, live: bool = False) -> Iterator[Label]:
        for labels in self._pool.map(partial(self._work, live), _tasks(channels)):
            yield from starmap(Label, labels)


@contextmanager
def crew(model: Disentangler, count: int) -> Iterator[Crew]:
    with TemporaryDirectory() as folder:
        model.save(Path(folder))
        # CUDA does not survive a fork.
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)
        try:
            yield Crew(pool, Path(folder), str(model.device))
        finally:
            pool.shutdown(cancel_futures=True)


_Fields = tuple[Any, ...]
"""Tuples cross between processes several times faster than dataclasses do."""


def _tasks(channels: Channels) -> Iterator[list[list[_Fields]]]:
    fields, task, size = attrgetter(*Message.__match_args__), [], 0
    for channel in channels:
        task.append(list(map(fields, channel)))
        if (size := size + len(channel)) >= _MESSAGES_A_TASK:
            yield task
            task, size = [], 0
    yield task


def _follow_parent() -> None:
    """If that is killed, this must not go on holding the GPU's memory."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=wait, daemon=True).start()


def _work(folder: Path, device: str, live: bool, task: list[list[_Fields]]) -> list[_Fields]:
    channels = [[Message(*fields) for fields in channel] for channel in task]
    return list(map(attrgetter(*Label.__match_args__), _labels(_loaded(folder, device), channels, live)))


@cache
def _loaded(folder: Path, device: str) -> Disentangler:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    model = Disentangler.load(folder, device)
    suit_process()
    return model


def _labels(model: Disentangler, channels: Channels, live: bool) -> Iterator[Label]:
    # Each channel is begun before the one ahead of it is read, so that the encoder never waits.
    begun = (model.label(channel, live=live) for channel in channels)
    return chain.from_iterable(labels for labels, _ in pairwise(chain(begun, [()])))
