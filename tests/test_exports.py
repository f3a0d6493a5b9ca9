"""Slack exports, Element exports and IRC logs, as every command that takes a file reads them."""

import json
import shutil
import unicodedata
import zipfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bot.errors import UnbraidError
from bot.files import records
from bot.files.channels import channels_in
from bot.files.sources import read_events
from tests.helpers import DISK, PIN, json_lines, seeded, stored, texts
from tests.running import caught_up, hours_ago, running

ROOT = "1773133200.000100"
SLACK = {
    "users.json": [
        {"id": f"U{n}", "team_id": "T1", "name": name} for n, name in enumerate(["ada", "bo", "cy"], 1)
    ],
    "channels.json": [{"id": "C1", "name": "質問"}, {"id": "C2", "name": "café"}],
    "groups.json": [{"id": "G1", "name": "board"}],
    "dms.json": [{"id": "D1"}],
    "質問/2026-03-10.json": [
        {"ts": ROOT, "user": "U1", "text": "Does <@U3> know how to pin a package?", "thread_ts": ROOT}
    ],
    "質問/2026-03-11.json": [
        {
            "ts": "1773219600.000100",
            "user": "U2",
            "text": "Use =",
            "thread_ts": ROOT,
            "reactions": [{"name": "white_check_mark", "users": ["U1"]}],
        },
        {
            "ts": "1773219700.000100",
            "user": "U2",
            "text": "Use ==",
            "subtype": "message_changed",
            "original_ts": "1773219600.000100",
        },
    ],
    "café/2026-03-10.json": [{"ts": ROOT, "user": "U2", "text": DISK}],
    "board/2026-03-10.json": [{"ts": ROOT, "user": "U1", "text": "secret"}],
    "D1/2026-03-10.json": [{"ts": ROOT, "user": "U1", "text": "personal"}],
    "__uploads/F1/groups.json": {},
    "unlisted/2026-03-10.json": [{"ts": ROOT, "user": "U1", "text": "unknown"}],
}


def zipped(files, rename=lambda name: name, **more):
    with zipfile.ZipFile("export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (files | more).items():
            archive.writestr(
                rename(name), content if isinstance(content, str) else json.dumps(content, indent=1)
            )
    return Path("export.zip")


def said(path, *wanted):
    return [
        event.message.text for events in channels_in(read_events(path, wanted)).values() for event in events
    ]


def as_folder():
    shutil.unpack_archive(zipped(SLACK, lambda name: f"Acme export/{name}"), "folder")
    return Path("folder")


def from_a_mac():
    clutter = {"._channels.json": "\0", "../__MACOSX/acme/._channels.json": "\0", ".DS_Store": "\0"}
    return zipped(SLACK | clutter, lambda name: unicodedata.normalize("NFD", f"acme/{name}"))


def without_the_utf8_flag():
    path = zipped(SLACK)
    path.write_bytes(path.read_bytes().replace(b"\x14\x00\x00\x08\x08", b"\x14\x00\x00\x00\x08"))
    return path


@pytest.mark.parametrize("export", [lambda: zipped(SLACK), as_folder, from_a_mac, without_the_utf8_flag])
def test_a_slack_export_however_it_was_packed(export):
    assert said(export()) == [DISK, "Does <@U3> know how to pin a package?", "Use =="]


def test_a_slack_export_gives_names_threads_reactions_and_links(unbraid, loaded):
    digest = unbraid("digest", zipped(SLACK), "--channel", "#質問")
    for part in ("SOLVED", "Does cy know how", "> bo: Use ==", "/archives/C1/p1773133200000100"):
        assert part in digest
    unbraid("import", "export.zip")
    assert unbraid("digest", "--channel", "質問") == digest


def test_private_channels_and_direct_messages_are_read_only_by_name():
    assert said(zipped(SLACK), "Board", "D1") == ["personal", "secret"]
    with pytest.raises(UnbraidError, match="no channel 'bored'"):
        said(zipped(SLACK), "bored")


async def test_an_export_merges_with_the_live_messages(slack, transport, database, room, ada, unbraid):
    live = slack.say(room, ada, PIN, at=hours_ago(1))
    async with running():
        await caught_up(database)
    files = {
        "channels.json": [{"id": room, "name": "help"}],
        "help/2026-03-10.json": [{"ts": ROOT, "user": ada, "text": DISK}, live],
    }
    assert "1 new" in unbraid("import", zipped(files))
    assert await texts(database) == [DISK, PIN]
    assert len({event.channel for event, _ in await stored(database)}) == 1


def test_broken_records_are_reported_and_counted(caplog):
    good = json.dumps({"ts": ROOT, "user": "U1", "text": "kept"})
    broken = {
        "café/2026-03-10.json": f'[\n{{"text": "x"}},\n{good},\n{{"ts": "soon", "text": "x"}},\n{{"ts": '
    }
    assert said(zipped(SLACK | broken), "café") == ["kept"]
    assert [message.split(".json")[-1][:8] for message in caplog.messages] == [
        ", line 2",
        ", line 4",
        ", line 5",
        "Skipped ",
    ]
    assert "café/2026-03-10.json" in caplog.messages[0]
    assert "3 broken records" in caplog.messages[-1]


def test_a_zip_bomb_and_unknown_formats_are_refused(unbraid):
    assert "ZIP bomb" in unbraid(
        "import", zipped(SLACK | {"café/2026-03-12.json": " " * 30_000_000}), succeeds=False
    )
    assert "unknown format" in unbraid("import", zipped({"notes.txt": "hello"}), succeeds=False)
    Path("notes.txt").write_text("Dear diary")
    assert "unknown format" in unbraid("label", "notes.txt", succeeds=False)
    Path("cut.zip").write_bytes(zipped(SLACK).read_bytes()[:500])
    assert "as a ZIP" in unbraid("digest", "cut.zip", succeeds=False)
    assert unbraid("export") == ""


def matrix_event(number, sender, kind="m.room.message", **content):
    event = {
        "type": kind,
        "event_id": f"${number}",
        "sender": f"@{sender}:gitter.im",
        "room_id": "!room:gitter.im",
    }
    return event | {"origin_server_ts": 1773133200000 + 1000 * number, "content": content}


def edit(number, sender, target, body):
    relation = {"rel_type": "m.replace", "event_id": f"${target}"}
    return matrix_event(
        number, sender, body=f"* {body}", **{"m.new_content": {"body": body}, "m.relates_to": relation}
    )


PILL = '<mx-reply>quoted</mx-reply><a href="https://matrix.to/#/@ada:gitter.im">Ada L</a>: use =='
ELEMENT = {
    "room_name": "org/repo",
    "topic": 'Not "messages": [ yet',
    "messages": [
        matrix_event(1, "ada", "m.room.member", displayname="Ada L") | {"state_key": "@ada:gitter.im"},
        matrix_event(2, "ada", body="typo"),
        edit(3, "ada", 2, PIN),
        edit(4, "mallory", 2, "forged"),
        matrix_event(
            5,
            "bo",
            body="> <@ada:gitter.im> typo\n\nAda L: use ==",
            formatted_body=PILL,
            **{"m.relates_to": {"m.in_reply_to": {"event_id": "$2"}}},
        ),
        matrix_event(6, "cy", body="regretted", **{"m.relates_to": "nonsense"}),
        matrix_event(7, "cy", "m.room.redaction", redacts="$6"),
    ],
}


@pytest.mark.parametrize("packed", ["json", "one line", "zip"])
def test_an_element_export(unbraid, monkeypatch, packed):
    monkeypatch.setattr(records, "_CHUNK", 150)
    Path("room.json").write_text(json.dumps(ELEMENT, indent=2 if packed == "json" else None), "utf-8-sig")
    path = zipped({"room/export.json": ELEMENT}) if packed == "zip" else Path("room.json")
    assert said(path) == [PIN, "<@@ada:gitter.im>: use =="]
    unbraid("import", path)
    question, answer = json_lines(unbraid("export"))
    assert (question["text"], question["user_name"], answer["reply_to"]) == (PIN, "Ada L", "$2")
    assert (answer["platform"], answer["channel"], answer["channel_name"]) == (
        "matrix",
        "!room:gitter.im",
        "org/repo",
    )


anything = st.recursive(
    st.sampled_from([None, 1, "x", "\0\ud800", "m.replace", "m.thread", "m.annotation"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["body", "rel_type", "event_id", "m.in_reply_to", "m.new_content", "key"]), inner
        )
    ),
    max_leaves=6,
)


@settings(seeded, suppress_health_check=list(HealthCheck))
@given(
    st.dictionaries(
        st.sampled_from(["body", "formatted_body", "msgtype", "m.relates_to", "m.new_content"]), anything
    )
)
def test_no_matrix_content_trips_the_reader(caplog, content):
    events = [
        matrix_event(n, "ada", kind, **content)
        for n, kind in enumerate(["m.room.message", "m.reaction", "m.room.redaction"])
    ]
    Path("room.json").write_text(json.dumps(ELEMENT | {"messages": events}))
    assert all(text.encode() and "\0" not in text for text in said(Path("room.json")))
    assert not caplog.messages


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("#help.2026-03-10.log", "[23:59] <ada> one\n[00:01] <bo> two\n"),
        ("help.log", "\ufeff[2026-03-10 23:59:00] <@ada> one\r\n\r\n[2026-03-11 00:01:00] <+bo> \x02two\r\n"),
        ("help.txt", "2026-03-11T00:59+01:00 <ada> one\n2026/03/11 00:01 * bo two"),
        ("#help/2026-03-10.log", "[23:59] <ada> one\n[00:01] <bo> two"),
        ("2026/03/10/#help.txt", "[23:59] <ada> one\n[00:01] <bo> two"),
        (
            "help.log",
            "Session Start: Tue Mar 10 23:00:00 2026\nMar 10 23:59:00 <ada>\tone\nMar 11 00:01:00 <bo>\ttwo",
        ),
        ("help_20260310.txt", "[11:59 PM] <ada> one\n[12:01 AM] <bo> two\n"),
        (
            "help",
            "--- Log opened Tue Mar 10 23:50:00 2026\n23:59 < ada> one\n"
            "--- Day changed Wed Mar 11 2026\n00:01 < bo> two",
        ),
    ],
)
def test_irc_logs(name, log, caplog):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(log.encode())
    assert [
        (e.channel.id, e.message.time, e.message.user, e.message.text) for e in read_events(Path(name))
    ] == [
        ("help", datetime(2026, 3, 10, 23, 59, tzinfo=UTC), "ada", "one"),
        ("help", datetime(2026, 3, 11, 0, 1, tzinfo=UTC), "bo", "two"),
    ]
    assert not caplog.messages


def test_a_twelve_hour_log_has_no_gap_at_one_oclock():
    Path("help.log").write_text("[12:58] <ada> one\n[01:00] <bo> two\n[01:02] <bo> three")
    assert [f"{event.message.time:%d %H:%M}" for event in read_events(Path("help.log"))] == [
        "01 12:58",
        "01 13:00",
        "01 13:02",
    ]


def test_an_irc_log_that_grows_imports_only_what_is_new(unbraid, caplog):
    lines = [
        "[09:00] * ada (a@host) has joined #help",
        "[09:00] <ada> hi",
        "[09:00] <ada> hi",
        "garbage",
        "[09:01] <bo> hello",
    ]
    for count, new in [(3, "3 new"), (5, "1 new")]:
        Path("help.log").write_text("\n".join(lines[:count]))
        assert new in unbraid("import", "help.log")
    assert [line.get("system", False) for line in json_lines(unbraid("export"))] == [
        True,
        False,
        False,
        False,
    ]
    assert "help.log, line 4" in caplog.text
    Path("help.log").write_text("[03/10/2026 09:00] <ada> hi")
    assert "year first" in unbraid("import", "help.log", succeeds=False)
