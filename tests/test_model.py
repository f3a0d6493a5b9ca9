import json
import shutil
from itertools import cycle

import pytest
import torch

from bot.demo import SAMPLE
from bot.files.corpora import read_corpus
from disentangle import Disentangler, Intent, ModelError
from disentangle.evaluation import evaluate
from disentangle.judge import SHIPPED
from disentangle.messages import Record
from disentangle.threads import extend_together
from tests.helpers import decisions, groups, repeated, said


@pytest.fixture
def chat(sample):
    return [event.message for event in repeated(sample, 4)]


def test_two_questions_and_their_answers_come_apart(model):
    messages = [
        said(1, "amara", "How do I make pip install a specific version of a package?"),
        said(2, "boris", "My docker container exits right after it starts, any idea why?"),
        said(3, "chidi", "amara: use pip install package==1.2"),
        said(4, "dagny", "boris: check docker logs, the entrypoint probably crashed"),
        said(5, "amara", "chidi: thanks, that worked!"),
    ]
    channel = model.stream()
    labels = [channel.add(message) for message in messages]
    assert groups(labels) == [{"1", "3", "5"}, {"2", "4"}]
    assert [label.intent for label in labels] == ["OQ", "OQ", "IG", "IG", "FB"]
    assert [label.reply_to for label in labels] == [None, None, "1", "2", "3"]
    assert channel.add(messages[2]) == labels[2]


def test_the_shipped_model_untangles_most_of_the_sample(model):
    assert evaluate(model, read_corpus(SAMPLE), live=False).model["one_to_one"].value > 55


def test_one_at_a_time_gives_the_bulk_live_labels(model, chat):
    channel = model.stream()
    singly, bulk = [channel.add(message) for message in chat], list(model.label(chat, live=True))
    assert decisions(singly) == decisions(bulk)
    assert [label.confidence for label in singly] == pytest.approx(
        [label.confidence for label in bulk], abs=0.01
    )


def test_live_labels_ignore_later_messages_and_settled_ones_use_them(model, chat):
    assert decisions(model.label(chat[:30], live=True)) == decisions(model.label(chat, live=True))[:30]
    assert list(model.label(chat[:30])) != list(model.label(chat))[:30]


def test_settled_labels_do_not_depend_on_where_blocks_end(model, chat, monkeypatch):
    usual = decisions(model.label(chat))
    monkeypatch.setattr("disentangle.stream._BLOCK", 50)
    assert decisions(model.label(chat)) == usual


def test_a_stream_that_has_gone_live_cannot_settle(model):
    channel = model.stream()
    channel.add(said(1))
    with pytest.raises(ValueError, match="gone live"):
        list(channel.read([Record(said(2))], settle=True))


@pytest.mark.parametrize("live", [True, False])
def test_native_threads_and_replies_are_obeyed_at_any_distance(model, chat, live):
    late = said(9001, "zed", "unrelated words", minute=10**5, thread=chat[2].id)
    reply = said(9002, "yan", "Why is the build red?", minute=10**5, reply_to=chat[10].id)
    orphans = [said(9003 + n, f"p{n}", minute=10**5, thread="gone") for n in range(2)]
    labels = list(model.label([*chat, late, reply, *orphans], live=live))
    assert labels[-4].conversation == labels[2].conversation
    assert (labels[-3].conversation, labels[-3].reply_to) == (labels[10].conversation, chat[10].id)
    assert {"9003", "9004"} in groups(labels)


def test_two_native_threads_never_settle_into_one_conversation(model):
    roots = [said(1), said(2, text="and how do I unpin it afterwards?", minute=1)]
    assert len(groups(model.label(roots))) == 1
    replies = [said(3, "bo", "use ==", thread="1"), said(4, "cy", "remove the ==", thread="2")]
    assert groups(model.label(roots + replies)) == [{"1", "3"}, {"2", "4"}]


def test_system_messages_stand_alone(model):
    labels = list(model.label([said(1, system=True), said(2), said(3, system=True)]))
    assert groups(labels) == [{"1"}, {"2"}, {"3"}]
    assert labels[0].intent is Intent.OTHER


def test_any_text_gets_a_label(model):
    texts = [
        "",
        " \n",
        "🎉" * 500,
        "x" * 500_000,
        "```",
        "<@",
        "\ud83d\x00",
        "どうすればいいですか？",
        "@ @@ <@>",
        "[" * 5000,
    ]
    messages = [said(n, text[:9], text) for n, text in enumerate(texts)]
    labels = list(model.label(messages))
    assert [label.id for label in labels] == [message.id for message in messages]
    assert all(0 <= label.confidence <= 1 for label in labels)


def test_channels_read_together_get_the_labels_that_each_would_alone(model, chat):
    one, other = model.stream(), model.stream()
    arrivals = [*zip(cycle([one, other, one]), chat[:45]), (other, chat[1])]
    *labels, again = model.add_each(arrivals)
    assert decisions(labels[1::3]) == decisions(model.label(chat[1:45:3], live=True))
    assert again == labels[1]


def test_a_stream_that_an_error_interrupted_refuses_to_go_on(model, monkeypatch):
    channel = model.stream()
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(model.encoder, "start", lambda texts: 1 / 0)
        channel.add(said(1))
    with pytest.raises(ValueError, match="Start a new one"):
        channel.add(said(2))


def test_a_fork_leaves_its_stream_as_it_was(model, chat):
    channel = model.stream()
    labels = [channel.add(message) for message in chat[:40]]
    twin = channel.fork()
    for message in reversed(chat[60:120]):
        twin.add(message)
    labels += [channel.add(message) for message in chat[40:90]]
    assert decisions(labels) == decisions(model.label(chat[:90], live=True))


def test_soft_conversations_follow_their_recurrence():
    links = torch.rand(9, 9, generator=torch.Generator().manual_seed(0)).add(0.1).tril()
    links /= links.sum(1, keepdim=True)
    expected = torch.eye(9)
    for i in range(9):
        expected[i, :i] = expected[:i, i] = links[i, :i] @ expected[:i, :i]
    candidates = (torch.arange(9)[:, None] - torch.arange(9)) % 9
    links = links.gather(1, candidates)
    first = extend_together(torch.empty(0, 0), candidates[:4, :4] % 4, links[:4, :4])
    assert torch.allclose(
        extend_together(first, candidates[4:5, :5], links[4:5, :5]), expected[:5, :5], atol=1e-5
    )
    assert torch.allclose(extend_together(first, candidates[4:], links[4:]), expected, atol=1e-5)


def test_a_saved_model_loads_as_the_same_version(model, tmp_path):
    model.save(tmp_path / "copy")
    assert Disentangler.load(tmp_path / "copy", "cpu").version == model.version


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", None, "not a model folder"),
        ("config.json", json.dumps({"format": 2}), "does not suit this release: format"),
        ("config.json", json.dumps({"width": 8}), "does not match"),
        ("model.safetensors", "cut short", "damaged"),
        ("judge.safetensors", "cut short", "damaged"),
    ],
)
def test_a_broken_model_folder_is_explained(tmp_path, file, content, cause):
    folder = shutil.copytree(SHIPPED, tmp_path / "broken")
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(ModelError, match=cause):
        Disentangler.load(folder)


def test_a_key_survives_the_loss_of_its_first_message(model):
    messages = [
        said(1),
        said(2, "bo", "ada: use == and the version"),
        said(3, "ada", "bo: thanks, that worked"),
    ]
    first, *rest = model.label(messages)
    records = [Record(message, label=label) for message, label in zip(messages[1:], rest, strict=True)]
    again = model.stream().read(records, settle=True)
    assert {reading.label.conversation for reading in again} == {first.conversation}


def test_questions_are_found_by_their_meaning(model):
    asked = ["Why does my docker build run out of disk space?", "How do I pin a package to one version?"]
    vectors = model.encoder.encode(asked)
    assert model.alike("container image fills up my storage", vectors) == [0]
    assert model.alike("best pizza in Naples", vectors) == []
