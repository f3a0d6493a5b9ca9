import json
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest
import torch
from sqlalchemy import select

from bot import doctor, models
from bot.events import ChannelKey, Deleted, GuessedKey, Posted
from bot.files.channels import channels_in
from bot.files.chat_lines import chat_line
from bot.labelling.worker import Labeller
from bot.settings import ModelSettings
from bot.store import corrections, erasure, tables
from bot.tuning.material import from_file, from_store
from bot.tuning.provenance import Provenance
from disentangle import Disentangler
from disentangle.judge import SHIPPED
from disentangle.layers import Decision
from disentangle.network import Output
from disentangle.training.losses import Targets, total_loss
from disentangle.training.native import before, begun_since, flattened
from disentangle.training.recipe import Recipe
from tests.helpers import CHANNEL, START, channels, on_both, posted, said, store

OTHER = ChannelKey("slack", "T0OTHER", "C2")


def community(threads=120):
    """Its habit: everyone keeps a thread of their own, and answers nobody, however they are named."""
    random, events = Random(0), []
    for thread in range(threads):
        root = str(10 * thread)
        for turn in range(5):
            text = f"writer{(thread + 1) % 4}: {random.choice(['why is that?', 'thanks', 'try this'])}"
            minute = 600 * (thread // 4) + 4 * turn + thread % 4
            events.append(
                posted(10 * thread + turn, f"writer{thread % 4}", text, minute, thread=root if turn else None)
            )
    return events


def written(events, name="chat.jsonl"):
    Path(name).write_text("".join(chat_line(event, None) + "\n" for event in events), "utf-8")
    return name


def homes(examples):
    return {each.message.id: each.gold and each.gold.conversation for each in examples}


def rows(report):
    return {
        name: float(value)
        for name, value in re.findall(r"^(\w+) (?:rule \(.*\)|model) +([\d.]+)", report, re.MULTILINE)
    }


@pytest.fixture
def tuned(model, tmp_path):
    """A folder as `adapt` leaves it, for a model that differs a little from the shipped one."""

    def write(workspace=CHANNEL.workspace):
        changed = Disentangler.load(SHIPPED, "cpu")
        changed.lexicon.rarities[0] = 1.0
        until = START + timedelta(minutes=2.5)
        made = Provenance(
            base=model.version, workspace=workspace, read_at=datetime.now(UTC), learned_until=until
        )
        changed.save(folder := tmp_path / "tuned", made.files())
        return folder

    return write


def test_tuning_learns_a_habit_and_its_report_can_be_had_again(unbraid, model, sample, monkeypatch):
    monkeypatch.setattr("disentangle.training.tuning._MESSAGES_A_STEP", 12)
    file = written(community())
    report = unbraid("adapt", file, "--out", "tuned")
    assert "newest 25 threads" in report
    assert "There is a gain" in report
    assert rows(report)["tuned"] > max(rows(report)["shipped"], rows(report)["silence"]) + 10
    assert f'[model.workspaces]\n"T0FAKE" = {json.dumps(str(Path("tuned").resolve()))}' in report
    assert {path.suffix for path in Path("tuned").iterdir()} == {".json", ".safetensors"}
    assert Provenance.read(Path("tuned")).base == model.version != Disentangler.load("tuned").version
    assert rows(unbraid("evaluate", "--native", file, "--model", "tuned")) == rows(report)
    monkeypatch.setenv("UNBRAID_MODEL_WORKSPACES", '{"T0FAKE": "tuned"}')
    assert rows(unbraid("evaluate", "--native", file)) == rows(report)
    loose = [event.message for event in sample]
    pairs = zip(model.label(loose), Disentangler.load("tuned").label(loose), strict=True)
    assert sum(old.intent is new.intent for old, new in pairs) > 0.85 * len(loose)


def test_no_gain_is_said_plainly_and_the_store_can_be_the_source(unbraid):
    unbraid("import", written([*community(100), replace(posted(1), channel=OTHER)]))
    assert "T0FAKE, T0OTHER" in unbraid("adapt", "--out", "tuned", succeeds=False)
    report = unbraid("adapt", "--out", "tuned", "--workspace", "t0fake", "--steps", 1)
    assert re.search("There is no (clear )?gain.*Keep the shipped model", report, re.DOTALL)
    assert Provenance.read(Path("tuned")).workspace == "T0FAKE"


def test_too_little_is_refused_but_can_be_measured(unbraid):
    file = written(community(8))
    assert "8 native threads with 40 messages" in unbraid("adapt", file, "--out", "tuned", succeeds=False)
    assert not Path("tuned").exists()
    assert set(rows(unbraid("evaluate", "--native", file))) == {"silence", "shipped"}
    assert "no native threads" in unbraid("evaluate", "--native", written([posted(1)]), succeeds=False)


def test_a_folder_with_other_things_is_never_overwritten(unbraid, tuned):
    for folder in (".", tuned("T0OTHER")):
        assert "new folder" in unbraid("adapt", written(community()), "--out", folder, succeeds=False)


async def test_an_export_is_tuned_for_the_workspace_that_it_seems_to_be_from(database):
    found = channels_in(replace(event, channel=GuessedKey(*CHANNEL)) for event in community(2))
    assert (await database.read(from_file, found, None)).workspace == "T0FAKE"
    assert (await database.read(from_file, found, "E0GRID")).workspace == "E0GRID"


def test_a_thread_without_its_first_message_is_unlabelled():
    assert homes(flattened([said(2, thread="1"), said(3, thread="1")])) == {"2": None, "3": None}


def test_corrections_are_always_learned_from_and_never_scored():
    chat = [flattened([said(1), said(2), said(3, thread="2"), said(4)], {"1": "joined", "4": "joined"})]
    assert homes(*before(chat, said(2).time)) == {"1": "joined", "4": "joined"}
    assert homes(*begun_since(chat, START)) == {"1": None, "2": "thread 2", "3": "thread 2", "4": None}


def test_it_cannot_be_tried_on_another_workspaces_file(unbraid, tuned):
    file, folder = written(community(1)), tuned("T0OTHER")
    for command in (["label"], ["digest"], ["evaluate", "--native"]):
        assert "cannot serve T0FAKE" in unbraid(*command, file, "--model", folder, succeeds=False)


def test_threads_are_hidden_and_loose_messages_stay_unlabelled():
    messages = [
        said(1),
        said(2),
        said(3, thread="1", reply_to="1"),
        said(4, reply_to="2"),
        said(5, thread="5"),
    ]
    examples = flattened(messages)
    assert homes(examples) == {"1": "thread 1", "2": None, "3": "thread 1", "4": None, "5": None}
    assert [(each.message.thread, each.message.reply_to) for each in examples[2:4]] == [
        (None, None),
        (None, "2"),
    ]


def test_what_is_held_out_is_never_learned_from():
    chat = [flattened([said(1), said(2, thread="1"), said(3), said(4, thread="1"), said(5, thread="3")])]
    cut = said(3).time
    assert homes(*before(chat, cut)) == {"1": "thread 1", "2": "thread 1"}
    assert homes(*begun_since(chat, cut)) == {
        "1": None,
        "2": None,
        "3": "thread 3",
        "4": None,
        "5": "thread 3",
    }


def test_choosing_an_unlabelled_parent_is_neither_right_nor_wrong():
    """The third message is with the first. The second is unlabelled."""
    true = torch.tensor([[1, 0, 0], [0, 0, 0], [1, 0, 0]], dtype=torch.bool)
    targets = Targets(torch.zeros_like(true), true, torch.full([3], -100), torch.tensor([True, False, True]))

    def loss(itself, first, second):
        links = torch.tensor([[1, 1e-9, 1e-9], [0.5, 0.5, 1e-9], [itself, first, second]]).log()
        decision = Decision(
            torch.tensor([[0, 1, 2], [1, 0, 2], [2, 0, 1]]), links, None, torch.zeros(3, 6), None
        )
        return total_loss(Output([decision] * 4, []), targets, Recipe()).item()

    assert loss(0.25, 0.75, 1e-9) == pytest.approx(loss(0.05, 0.15, 0.8), abs=1e-4)
    assert loss(0.25, 0.75, 1e-9) < loss(0.75, 0.25, 1e-9)


@on_both
async def test_corrections_are_learned_from_and_outrank_threads(database):
    await store(database, posted(1), posted(2, thread="1"), posted(3), posted(4), posted(5, thread="1"))
    (channel,) = await channels(database)
    await database.write(corrections.regroup, channel, {"joined": ["1", "3"], "apart": ["5"]}, "ada")
    (examples,) = (await database.read(from_store, None, ())).channels
    assert homes(examples) == {"1": "joined", "2": "joined", "3": "joined", "4": None, "5": "apart"}


@on_both
async def test_what_the_store_has_erased_is_not_taken_from_a_file(database):
    events = [posted(1), posted(2, "bo", thread="1"), posted(3, thread="1"), posted(4, thread="1")]
    await store(database, Deleted(CHANNEL, "3"))
    await database.write(erasure.forget_person, "slack", CHANNEL.workspace, "bo")
    (examples,) = (await database.read(from_file, channels_in(events), None)).channels
    assert list(homes(examples)) == ["1", "4"]
    plain = [replace(event, channel=ChannelKey("file", "", "help")) for event in events]
    assert "2" not in homes(*(await database.read(from_file, channels_in(plain), None)).channels)


async def test_a_tuned_model_labels_its_own_workspace_only(database, loaded, model, tuned):
    folder = tuned()
    labeller = Labeller(database, models.LazyModels(ModelSettings(workspaces={"t0fake": folder})))
    for number in (1, 2):
        await store(database, posted(number), Posted(OTHER, said(number)))
        await labeller.step()
    used = select(tables.channels.c.workspace, tables.labels.c.model).join_from(
        tables.labels, tables.messages
    )
    with database.reading() as connection:
        found = connection.execute(used.join(tables.channels)).all()
    assert (
        sorted(found)
        == [("T0FAKE", Disentangler.load(folder, "cpu").version)] * 2 + [("T0OTHER", model.version)] * 2
    )


@pytest.mark.parametrize(("owner", "served"), [("T0FAKE", ["T0OTHER"]), (None, ["T0FAKE", "T0OTHER"])])
def test_it_cannot_be_set_for_another_workspace(unbraid, tuned, monkeypatch, owner, served):
    monkeypatch.setenv("UNBRAID_MODEL_WORKSPACES", json.dumps(dict.fromkeys(served, str(tuned(owner)))))
    assert "cannot serve T0OTHER" in unbraid("label", written([posted(1)]), succeeds=False)


@pytest.mark.parametrize("command", [["digest"], ["adapt", "--out", "again"]])
def test_it_cannot_be_set_for_every_workspace(unbraid, tuned, command):
    assert "cannot serve all" in unbraid(*command, "--model", tuned(), succeeds=False)


@on_both
@pytest.mark.parametrize(
    ("erase", "flagged"),
    [
        (lambda c, _: erasure.erase_messages(c, tables.messages.c.external_id == "1"), True),
        (lambda c, _: erasure.erase_messages(c, tables.messages.c.external_id == "3"), False),
        (lambda c, _: erasure.forget_person(c, "slack", "T0FAKE", "only in the export"), True),
        (lambda c, _: erasure.forget_person(c, "slack", "T0OTHER", "ada"), False),
        (erasure.forget_channel, True),
    ],
)
async def test_the_doctor_flags_a_model_that_predates_an_erasure(database, tuned, erase, flagged):
    await store(database, posted(1), posted(2), posted(3), Posted(OTHER, said(1)), Deleted(CHANNEL, "2"))
    folder = tuned()
    await database.write(erase, (await channels(database))[0])
    doubt = await database.read(doctor.doubt_about, "T0FAKE", folder)
    assert ("predates an erasure" in (doubt or "")) == flagged
    assert "no workspace T0GONE" in await database.read(doctor.doubt_about, "T0GONE", folder)
