import json

import pytest

from bot.demo import SAMPLE
from bot.files.corpora import read_corpus
from disentangle import Disentangler
from disentangle.config import EncoderConfig
from disentangle.parts import Part
from disentangle.pretrained import download
from tests.helpers import json_lines, score


@pytest.fixture
def corpus(tmp_path):
    """The sample, with an intent that follows from each text, and no request anywhere."""
    lines = json_lines(SAMPLE.read_text("utf-8"))
    for line in lines:
        line["gold"]["intent"] = "OQ" if "?" in line["text"] else "IG"
    for line in {line["gold"]["conversation"]: line for line in reversed(lines)}.values():
        line["gold"]["status"] = "none"
    path = tmp_path / "corpus.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_training_learns_a_small_corpus(unbraid, corpus):
    unbraid("train", corpus, "--out", "trained", "--steps", 70)
    report = unbraid("evaluate", corpus, "--model", "trained")
    assert score(report, "one_to_one") > 80
    assert score(report, "intent_macro_f1") > 80
    digest = json.loads(unbraid("digest", corpus, "--model", "trained", "--format", "json"))
    assert {each["status"] for each in digest["conversations"]} == {"none"}


def test_every_part_can_be_left_out_and_the_encoder_chosen(unbraid):
    corpus, folder = SAMPLE, download(EncoderConfig())
    options = ["--encoder", folder, "--layers", 1, *(f"--without={part}" for part in Part)]
    unbraid("train", corpus, "--out", "bare", "--steps", 10, *options)
    bare = Disentangler.load("bare")
    assert bare.network.config.without == tuple(Part)
    assert (bare.network.config.encoder.name, bare.network.config.encoder.layers) == (str(folder), 1)
    (channel,) = read_corpus(corpus)
    assert len(list(bare.label(example.message for example in channel))) == len(channel)


@pytest.mark.parametrize("command", [["train", "--out", "nothing"], ["evaluate"]])
def test_a_corpus_without_gold_labels_is_refused(unbraid, tmp_path, command):
    (tmp_path / "raw.jsonl").write_text('{"channel":"c","id":"1","ts":"2026-01-01","user":"a","text":"hi"}')
    assert '"gold"' in unbraid(*command, "raw.jsonl", succeeds=False)
