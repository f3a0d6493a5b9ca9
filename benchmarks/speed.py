"""Times Unbraid's commands and one BERT-base pass for each message, on the same chat.

Usage: python -m benchmarks.speed CHAT_LINES
"""

import statistics
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.baseline import Bert
from benchmarks.commands import run
from bot.files.chat_lines import read_chat_lines


def main(file: str) -> None:
    texts, bert = [event.message.text for event in read_chat_lines(Path(file))], Bert()
    sample = texts[:: max(1, len(texts) // 256)]
    commands = {
        "label FILE": ["label", file],
        "digest FILE": ["digest", file],
        "import FILE": ["import", file],
        "digest, labelling that import": ["digest"],
        "export": ["export"],
    }
    with TemporaryDirectory() as folder:
        run(folder, "demo")  # A first use downloads and prepares the encoder.
        for quick in ("--help", "manifest", "export"):
            print(f"unbraid {quick + ', start-up':30} {sorted(run(folder, quick) for _ in range(5))[2]}")
        # A machine's speed drifts, so BERT is timed before, between and after.
        passes, costs = [bert.batched(sample)], {}
        for name, arguments in commands.items():
            costs[name] = run(folder, *arguments)
            if name in ("digest FILE", "export"):
                passes.append(bert.batched(sample))
    each = statistics.mean(passes)
    print(f"{len(texts):,} messages. BERT-base: {each:.1f} ms each ({min(passes):.1f} to {max(passes):.1f}).")
    for name, cost in costs.items():
        rate = len(texts) / cost.seconds
        print(f"unbraid {name:30} {cost} {rate:8,.0f}/s {rate * each / 1000:6.1f} x BERT")


if __name__ == "__main__":
    main(sys.argv[1])
