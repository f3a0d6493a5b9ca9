import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bot.demo import SAMPLE
from tests.helpers import json_lines


def test_demo_shows_all_three_steps_and_leaves_nothing_behind(unbraid):
    shown = unbraid("demo")
    for part in ("invented", "The tangled stream", "The conversations", "UNANSWERED QUESTIONS", "SFTP"):
        assert part in shown
    assert not list(Path().iterdir())


@pytest.mark.parametrize("live", [True, False])
def test_label_prints_what_the_library_gives(unbraid, model, sample, live):
    lines = json_lines(unbraid("label", SAMPLE, *["--live"] * live))
    assert list(lines[0]) == ["channel", "id", "conversation", "reply_to", "intent", "confidence"]
    expected = model.label((event.message for event in sample), live=live)
    assert [(line["id"], line["conversation"]) for line in lines] == [
        (x.id, x.conversation) for x in expected
    ]


def test_import_twice_changes_nothing_and_an_export_imports_whole(unbraid, monkeypatch):
    assert "147 new" in unbraid("import", SAMPLE)
    unlabelled = unbraid("export")
    assert " 0 new" in unbraid("import", SAMPLE)
    assert unbraid("export") == unlabelled

    digest = unbraid("digest", "--format", "json")
    assert digest == unbraid("digest", SAMPLE, "--format", "json")
    exported = unbraid("export")
    assert all("conversation" in line for line in json_lines(exported))
    Path("export.jsonl").write_text(exported, "utf-8")
    monkeypatch.setenv("UNBRAID_DATABASE_URL", "sqlite:///second.db")
    unbraid("import", "export.jsonl")
    assert unbraid("export") == unlabelled


@pytest.mark.parametrize("source", [[SAMPLE], []], ids=["file", "store"])
def test_digest_is_narrowed_by_time_and_channel(unbraid, source):
    unbraid("import", SAMPLE)
    late = json.loads(
        unbraid("digest", *source, "--format=json", "--since=2026-03-10T16:42Z", "--channel=#HELP")
    )
    assert [each["messages"] for each in late["conversations"]] == [["146", "147"]]
    assert "No conversations" in unbraid("digest", *source, "--since", "1h")
    assert "Channels: 'help'" in unbraid("digest", *source, "--channel", "hepl", succeeds=False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["digest", "--since", "03/10/2026"], "--since"),
        (["digest", "--since", "99999999999w"], "--since"),
        (["digest", SAMPLE, "--post"], "no FILE"),
        (["digest", "--post"], "SLACK_BOT_TOKEN"),
        (["label", SAMPLE, "--model", "absent"], "absent is not a model folder"),
        (["label", "absent.jsonl"], "does not exist"),
    ],
)
def test_mistakes_are_named(unbraid, arguments, cause):
    assert cause in unbraid(*arguments, succeeds=False)


def test_the_first_run_offline_says_what_to_do(tmp_path):
    offline = {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path),
        "XDG_CACHE_HOME": str(tmp_path),
        "HOME": str(tmp_path),
    }
    command = [Path(sys.executable).with_name("unbraid"), "demo"]
    result = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert result.returncode == 1
    assert "connect to the internet" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
