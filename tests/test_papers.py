"""The papers' equations, on cases small enough to work out by hand."""

import subprocess
import sys
from math import exp, log, tanh

import pytest
import torch

from bot.demo import SAMPLE
from disentangle.config import EncoderConfig
from disentangle.papers.config import PaperConfig
from disentangle.papers.inputs import Inputs
from disentangle.papers.muidial import (
    SPEAKERS,
    Chances,
    MuiDial,
    U2TDial,
    U2UDial,
    heuristics,
    mutual_loss,
    through_replies,
    through_threads,
    vote,
)
from disentangle.papers.training import Labelled, Lessons, fit_muidial, fit_transition
from disentangle.papers.transition import BUILD, History, Lstm, Transition, masked_loss, sampled
from disentangle.pretrained import download
from disentangle.slices import bounds
from tests.helpers import score

pytestmark = pytest.mark.papers

CPU = torch.device("cpu")
SESSIONS = torch.tensor([[0, 1, 0, 2, 1]])


def close(found, expected):
    return torch.allclose(found, torch.tensor(expected, dtype=found.dtype), atol=1e-4)


def sigmoid(value):
    return 1 / (1 + exp(-value))


def small(recipe, *without, hidden=32):
    return PaperConfig(recipe=recipe, without=without, vocabulary=40, text_width=16, hidden=hidden)


def lower(*rows):
    return torch.tensor([[[*row, *[0] * (len(rows) - len(row))] for row in rows]], dtype=torch.float)


def test_heuristic_features_number_the_speakers_and_count_mentions_both_ways():
    speakers, named = torch.tensor([[70, 30, 70, 50]]), torch.tensor([[[50], [70], [30], [-1]]])
    (features,) = heuristics(Inputs(None, speakers, named, torch.tensor([[600, 660, 780, 780]])))
    who, time, mentions = features.split([SPEAKERS, 1, SPEAKERS], 1)
    assert who.argmax(1).tolist() == [0, 1, 0, 2]
    assert close(time[:, 0].expm1(), [0, 1, 3, 3])
    # The first names someone who has not spoken yet.
    assert close((mentions / who.max()).expm1()[:, :3], [[0, 0, 0], [1, 0, 0], [0, 2, 0], [0, 0, 0]])


def test_equation_6_points_at_earlier_messages():
    head = U2UDial(2)
    head.pointer.weight.data = torch.tensor([[1.0, 0], [0, 2]])
    replies = head(torch.tensor([[[1.0, 0], [1, 1], [0, -1]]]))
    assert close(replies, lower([1], [sigmoid(1), 1], [0.5, sigmoid(-2), 1]).tolist())


def test_equations_7_and_8_attend_to_the_threads_states():
    head = U2TDial(1, 2)
    head.first_states.data = torch.tensor([[log(3)], [0]])
    head.coupling.weight.data, head.output.weight.data = torch.ones(1, 1), torch.eye(2)
    head.attention.weight.data, head.attention.bias.data = torch.tensor([[1.0], [0]]), torch.zeros(2)
    first = 0.75
    # After the message 1, the states are 0.75 and 0.25; the message 2 then scores 1.5 and 0.5.
    second = sigmoid(1)
    weights = exp(tanh(first)), exp(tanh(2 * second))
    states = (weights[0] * first + weights[1] * 2 * second) / sum(weights), (1 - first + 2 * (1 - second)) / 2
    third = sigmoid(states[1] - states[0])
    belonging = head(torch.tensor([[[1.0], [2], [-1]]]))
    assert close(belonging[0, :, 0], [sigmoid(2 * share - 1) for share in (first, second, third)])


def test_equation_9_averages_over_the_distance():
    together = through_replies(lower([1], [0.8, 1], [0.1, 0.5, 1], [0, 0, 1, 1]))
    assert close(together, lower([1], [0.8, 1], [0.25, 0.5, 1], [0.25 / 3, 0.25, 1, 1]).tolist())


def test_equation_9_pulls_a_certain_but_interleaved_reply_under_the_papers_cut_off():
    assert through_replies(lower([1], [0, 1], [1, 0, 1]))[0, 2, 0] == 0.5


def test_equation_10_multiplies_the_chances_of_each_thread():
    together = through_threads(torch.tensor([[[1, 0], [0.5, 0.5], [0.2, 0.8]]]))
    assert close(together, lower([1], [0.5, 1], [0.2, 0.5, 1]).tolist())


@pytest.mark.parametrize(("turn", "own"), [(0, 0.8), (1, 0.5)])
def test_equations_11_to_13_are_weighed_and_the_heads_take_turns(turn, own):
    heads = [lower([1], [chance, 1]).requires_grad_() for chance in (0.8, 0.5)]
    chances = Chances(torch.zeros(1, 2, 6), heads)
    loss = mutual_loss(chances, torch.tensor([[0, 0]]), torch.tensor([[3, -100]]), turn)
    divergence = 0.8 * log(0.8 / 0.5) + 0.2 * log(0.2 / 0.5)
    assert close(loss, 0.4 * log(6) + 0.4 * divergence / 3 + 0.2 * -log(own) / 3)
    loss.backward()
    assert [head.grad is not None for head in heads] == [turn == 0, turn == 1]


def test_the_vote_needs_both_heads():
    u2u = lower([1], [0.9, 1], [0.7, 0.9, 1], [0.1, 0.8, 0.7, 1])
    u2t = lower([1], [0.5, 1], [0.7, 0.2, 1], [0.9, 0.9, 0.7, 1])
    assert vote(torch.cat([u2u, u2t]), torch.tensor([0.6, 0.6])) == [0, 1, 0, 1]


def test_history_gives_each_sessions_state_and_the_action_to_take():
    history = History.of(SESSIONS)
    assert history.latest[0].tolist() == [[-1, -1, -1], [0, -1, -1], [0, 1, -1], [2, 1, -1], [2, 1, 3]]
    assert (history.members[0, 4, :2].tolist(), history.sizes.tolist()) == ([1, 4], [[1, 1, 2, 1, 2]])
    assert history.actions(SESSIONS).tolist() == [[BUILD, BUILD, 1, BUILD, 2]]


def test_after_a_wrong_decision_the_session_is_built_by_its_next_message():
    assert History.of(torch.tensor([[0, 0, 0, 0, 1]])).actions(SESSIONS).tolist() == [
        [BUILD, BUILD, 1, BUILD, BUILD]
    ]


def test_decision_sampling_moves_some_messages_into_earlier_sessions():
    torch.manual_seed(0)
    true = torch.arange(50).expand(200, -1)
    noisy = sampled(true, 0.1)
    assert (noisy <= true).all()
    assert (noisy != true).float().mean() == pytest.approx(0.1, abs=0.01)


def test_equations_5_6_and_8_score_the_built_sessions_and_a_new_one():
    model = Transition(small("transition", hidden=2))
    model.new_session.weight.data = torch.tensor([[1.0, 0, 1, 0], [0, 1, 0, 0]])
    sessions, built = torch.tensor([[2.0, 0], [0, 4], [9, 9]]), torch.tensor([True, True, False])
    scores = model.scores(torch.tensor([1.0, 0.5]), torch.tensor([3.0, 7]), sessions, built)
    assert close(scores[:3], [(1 + 3) + 0.5 * 2, 2, 2])
    assert scores.softmax(0)[3] == 0


def test_equations_9_and_10_mix_the_labels_with_the_teacher():
    student, teacher = torch.tensor([[[0.25, 0.75]]]).log(), torch.tensor([[[0.5, 0.5]]]).log()
    assert close(masked_loss(student, torch.tensor([[1]])), -log(0.75))
    assert close(masked_loss(student, torch.tensor([[1]]), teacher), -log(0.75) / 2 - log(0.25 * 0.75) / 4)


def test_build_and_update_reach_the_states_that_training_works_out_beforehand():
    torch.manual_seed(1)
    model, pieces = Transition(small("transition")).requires_grad_(False), torch.randint(1, 40, (30, 5))
    for parameter in model.parameters():
        parameter *= 8
    sessions = torch.tensor([model.sessions_of(pieces)])
    history = History.of(sessions)
    assert 1 < sessions.max() < 13
    assert torch.equal(model(pieces[None], history).argmax(2), history.actions(sessions))


@pytest.mark.parametrize("offline", [False, True])
def test_only_the_teacher_reads_later_messages(offline):
    torch.manual_seed(0)
    model, pieces = Transition(small("transition"), offline=offline), torch.randint(1, 40, (1, 5, 4))
    changed = torch.cat([pieces[:, :4], pieces[:, :1]], 1)
    before, after = (model(each, History.of(SESSIONS))[0, :4] for each in (pieces, changed))
    assert torch.equal(before, after) != offline


def test_the_teachers_lstm_ignores_padding():
    lstm, sequences = Lstm(3, 4, both_ways=True), torch.randn(1, 6, 3)
    padded, exact = lstm(sequences, torch.tensor([4])), lstm(sequences[:, :4], torch.tensor([4]))
    assert torch.allclose(padded[0][:, :4], exact[0], atol=1e-6)
    assert torch.allclose(padded[1], exact[1], atol=1e-6)


def test_a_slice_ends_at_fifty_messages_or_fourteen_conversations():
    assert bounds([0] * 115) == [slice(0, 50), slice(50, 100), slice(100, 115)]
    assert bounds([0] * 105) == [slice(0, 50), slice(50, 105)]
    assert bounds([number // 2 for number in range(40)]) == [slice(0, 28), slice(28, 40)]
    assert bounds([]) == []


def tiny_corpus(text):
    conversations = torch.tensor([0, 0, 1, 1, 0, 2, 1, 2, 2, 0])
    inputs = Inputs(text, torch.arange(10) % 4, torch.full((10, 1), -1), 60 * torch.arange(10))
    return Lessons([[Labelled(inputs, conversations, torch.arange(10) % 6)]], 0, CPU)


@pytest.mark.parametrize("without", [(), ("intent",), ("u2u",), ("u2t",)])
def test_muidial_and_its_ablations_overfit_a_tiny_corpus(without, monkeypatch):
    monkeypatch.setattr("disentangle.papers.training._LEARNING_RATE", 5e-3)
    torch.manual_seed(0)
    lessons = tiny_corpus(torch.randn(10, 16))
    model = fit_muidial(small("muidial", *without), lessons, 300)
    assert isinstance(model, MuiDial)
    assert lessons.score(
        [vote(torch.cat(model(lessons.checks[0].inputs).heads), model.cut_offs)]
    ) == pytest.approx(100)


@pytest.mark.parametrize("without", [(), ("teacher",), ("sampling",), ("teacher", "sampling")])
def test_the_transition_model_and_its_variants_overfit_a_tiny_corpus(without, monkeypatch):
    monkeypatch.setattr("disentangle.papers.training._LEARNING_RATE", 2e-2)
    torch.manual_seed(0)
    lessons = tiny_corpus(torch.arange(1, 31).view(10, 3))
    model = fit_transition(small("transition", *without), torch.randn(40, 16), lessons, 60)
    assert model.sessions_of(lessons.checks[0].inputs.text[0]) == lessons.checks[0].conversations[0].tolist()


@pytest.mark.parametrize("recipe", ["muidial", "transition"])
def test_a_papers_model_is_trained_saved_and_scored_on_slices_only(unbraid, recipe):
    options = "--steps", 10, "--encoder", download(EncoderConfig()), "--layers", 1, "--tokens", 8
    without = "--without=teacher" if recipe == "transition" else "--without=u2t"
    unbraid("train", SAMPLE, "--out", "paper", "--recipe", recipe, without, *options)
    assert 0 < score(unbraid("evaluate", SAMPLE, "--slices", "--model", "paper"), "nmi") <= 100
    for command in ("evaluate", "label"):
        assert "only slices" in unbraid(command, SAMPLE, "--model", "paper", succeeds=False)


def test_our_model_is_scored_on_slices_too(unbraid):
    assert score(unbraid("evaluate", SAMPLE, "--slices"), "nmi") > 60


@pytest.mark.parametrize(
    ("recipe", "parts", "cause"),
    [
        ("transition", ["intent"], "has no part"),
        ("unbraid", ["u2u"], "has no part"),
        ("muidial", ["u2u", "u2t"], "needs one"),
    ],
)
def test_a_recipe_refuses_to_leave_out_what_it_cannot(unbraid, recipe, parts, cause):
    without = [f"--without={part}" for part in parts]
    assert cause in unbraid("train", SAMPLE, "--out", "x", "--recipe", recipe, *without, succeeds=False)


def test_the_bot_never_imports_the_papers():
    script = (
        "import bot, importlib, pkgutil, sys, disentangle.bulk\n"
        "for each in pkgutil.walk_packages(bot.__path__, 'bot.'): importlib.import_module(each.name)\n"
        "print([name for name in sys.modules if 'papers' in name], 'bot.service' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] True\n"
