"""Tunes the model on a corpus whose conversations stand in for native threads, and scores both models.

Usage: python -m benchmarks.tuning HISTORY_CORPUS TEST_CORPUS...
"""

import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import UNBRAID, environment
from bot.events import FILE_PLATFORM, ChannelKey, Posted
from bot.files.chat_lines import chat_line
from bot.files.corpora import read_corpus
from disentangle import Disentangler
from disentangle.evaluation import evaluate


def write_threaded(corpus: Path, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        for number, channel in enumerate(read_corpus(corpus)):
            key, roots = ChannelKey(FILE_PLATFORM, "", str(number)), dict[str, str]()
            for each in channel:
                thread = each.gold and roots.setdefault(each.gold.conversation, each.message.id)
                print(chat_line(Posted(key, replace(each.message, thread=thread)), None), file=file)


def main(history: str, *tests: str) -> None:
    with TemporaryDirectory() as folder:
        write_threaded(Path(history), threaded := Path(folder, "threaded.jsonl"))
        start, out = time.perf_counter(), Path(folder, "tuned")
        subprocess.run([UNBRAID, "adapt", threaded, "--out", out], env=environment(folder), check=True)
        print(f"That took {(time.perf_counter() - start) / 60:.1f} minutes.")
        models = Disentangler.load(), Disentangler.load(out)
    for test in map(Path, tests):
        shipped, tuned = (evaluate(model, read_corpus(test), live=False).model for model in models)
        for name in ("one_to_one", "exact_f1", "intent_macro_f1"):
            if name in shipped:
                print(f"{test.name:24} {name:16} {shipped[name].value:5.1f} to {tuned[name].value:5.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
