"""Measures what each part of the model is worth: python -m benchmarks.ablation IRC_CORPUS OTHER_CORPUS...

The last quarter of each channel's labelled messages is held out, so no test set is needed.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from bot.files.corpora import read_corpus
from disentangle.config import ModelConfig
from disentangle.encoder import Encoder, load_encoder
from disentangle.judge import Judge
from disentangle.lexicon import Lexicon
from disentangle.messages import Record
from disentangle.metrics import Comparison
from disentangle.model import Disentangler
from disentangle.network import Network
from disentangle.parts import Part
from disentangle.training.corpus import Item, encode_all
from disentangle.training.loop import Channels, fit
from disentangle.training.recipe import Recipe

STEPS = 500
CPU = torch.device("cpu")


def held_out_from(items: Sequence[Item]) -> int:
    labelled = [index for index, item in enumerate(items) if item.gold]
    return labelled[3 * len(labelled) // 4]


def trained(corpora: Sequence[Channels], lexicon: Lexicon, without: tuple[Part, ...], seed: int) -> Network:
    earlier = [[items[: held_out_from(items)] for items in channels] for channels in corpora]
    return fit(earlier, lexicon, Recipe(ModelConfig(without=without), seed, STEPS), CPU)


def scores(network: Network, encoder: Encoder, lexicon: Lexicon, channels: Channels, settle: bool) -> str:
    """One-to-one, exact F1, and the share of messages whose parent, or lack of one, is wrong."""
    model, true, found, wrong = Disentangler(network, encoder, lexicon, Judge.load()), [], [], []
    for number, items in enumerate(channels):
        homes = {item.message.id: item.gold.conversation for item in items if item.gold}
        records = [Record(item.message, item.vector) for item in items]
        readings = list(model.stream().read(records, settle=settle))
        start = held_out_from(items)
        for item, (label, _) in zip(items[start:], readings[start:], strict=True):
            if item.gold and not item.message.system:
                true.append((number, item.gold.conversation))
                found.append((number, label.conversation))
                parent = label.reply_to
                right = parent in item.gold.replies_to or homes.get(parent or "") == item.gold.conversation
                wrong.append(not (right if parent else item.opens_conversation))
    measured = Comparison(true, found).scores()
    return (
        f"{measured['one_to_one'].value:.1f} | {measured['exact_f1'].value:.1f} | {100 * np.mean(wrong):.2f}"
    )


def row(name: str, network: Network, encoder: Encoder, lexicon: Lexicon, corpora: Sequence[Channels]) -> str:
    irc, others = corpora[0], [items for channels in corpora[1:] for items in channels]
    readings = [(irc, False), (irc, True), (others, True)]
    return f"| {name} | {' | '.join(scores(network, encoder, lexicon, *each) for each in readings)} |"


def main(paths: list[str]) -> None:
    read, encoder = [read_corpus(Path(path)) for path in paths], load_encoder(ModelConfig().encoder, CPU)
    lexicon = Lexicon.count([example.message for example in channel] for each in read for channel in each)
    corpora = encode_all(read, encoder, lexicon)
    runs = [((), 0), ((), 1), *(((part,), 0) for part in Part)]
    for without, seed in runs:
        network = trained(corpora, lexicon, without, seed)
        print(
            row(", ".join(without) or f"nothing, seed {seed}", network, encoder, lexicon, corpora), flush=True
        )


if __name__ == "__main__":
    main(sys.argv[1:])
