from dataclasses import replace
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.commands.browsing import PAGE
from bot.commands.replies import Home, Listing, Page, Untangled
from bot.commands.requests import MAX_TYPED
from bot.digest.content import Digest
from bot.events import Deleted
from bot.slack import render, views
from bot.slack.markup import escape, to_plain
from bot.slack.translate import Identity, translate
from tests.fake_slack import pings
from tests.fake_slack.blocks import check_message, check_view
from tests.helpers import CHANNEL, START, conversations, entry, seeded

US = Identity("T0FAKE", "U0BOT", "B0FAKE", "https://example-team.slack.com/")
TS = "1773133200.000100"


def event(**fields):
    return translate({"type": "message", "channel": "C1", "channel_type": "channel", "ts": TS} | fields, US)


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"text": "<@U1|ada> see <#C2|dev> &amp; <!here> <!subteam^S1|@ops>"}, "<@U1> see #dev & @here @ops"),
        (
            {"text": "<https://a.example/?x=1&amp;y|docs> <http://b.example|b.example>"},
            "docs (https://a.example/?x=1&y) b.example",
        ),
        (
            {
                "text": "",
                "attachments": [{"title": "Disk full", "fields": [{"title": "Host", "value": "db1"}]}],
            },
            "Disk full\nHost\ndb1",
        ),
        ({"text": "", "attachments": [{"fallback": "Disk full"}]}, "Disk full"),
        ({"blocks": [{"type": "section", "text": {"type": "mrkdwn", "text": "Deployed"}}]}, "Deployed"),
        ({"subtype": "file_share", "text": "", "files": [{"name": "trace.log"}, {}]}, "[trace.log]\n[file]"),
        ({"subtype": "never_seen_before", "text": "hello"}, "hello"),
        ({"text": "type &lt;@U1&gt;, or x &lt;@ y"}, "type <\u2060@U1>, or x <@ y"),
        ({"text": "nul \x00 half \ud83d"}, "nul \ufffd half \ufffd"),
    ],
)
def test_text(fields, text):
    message = event(user="U1", **fields).message
    assert (message.id, message.text, message.time) == (TS, text, START.replace(microsecond=100))


@pytest.mark.parametrize(
    "fields",
    [
        {"user": "U1", "text": "psst", "channel_type": "im"},
        {"user": "U1", "text": "psst", "channel_type": "mpim"},
        {"user": "U0BOT", "text": "a digest"},
        {"bot_id": "B0FAKE", "subtype": "bot_message", "text": "a digest"},
        {
            "subtype": "message_changed",
            "hidden": True,
            "message": {"ts": TS, "bot_id": "B0FAKE", "text": "a digest"},
        },
        {"subtype": "never_seen_before"},
    ],
)
def test_what_is_not_channel_chat_is_dropped(fields):
    assert event(**fields) is None


def test_joins_are_system_messages():
    assert event(user="U1", subtype="channel_join", text="<@U1> has joined").message.system


def test_people_behind_a_bridge_are_separate_speakers():
    ada, bo = (
        event(subtype="bot_message", bot_id="B9", username=name, text="hi").message for name in ("ada", "bo")
    )
    assert ada.user != bo.user
    assert (ada.user_name, bo.user_name) == ("ada", "bo")


def test_a_tombstone_is_a_deletion():
    tombstone = {
        "subtype": "tombstone",
        "ts": "1.5",
        "user": "USLACKBOT",
        "text": "This message was deleted.",
    }
    assert event(subtype="message_changed", message=tombstone, previous_message=[]) == Deleted(CHANNEL, "1.5")


def test_only_new_words_make_an_edit():
    before = {"ts": "1.5", "user": "U1", "text": "deploying"}

    def edited_at(**changes):
        return event(subtype="message_changed", message=before | changes, previous_message=before).edited_at

    assert edited_at(attachments=[{"title": "An unfurled link"}]) is None
    assert edited_at(text="deployed") is not None


hostile = st.lists(
    st.sampled_from(
        ["<!here>", "@channel", "@EVERYONE", "<@U1>", "<!subteam^S1>", "&lt;", *'<>&|*_`\n 😀語"']
    )
    | st.just("long " * 60)
    | st.just("&" * 300)
).map("".join)


@seeded
@given(hostile)
def test_escaping_round_trips(text):
    assert to_plain(escape(text)).replace("\u2060", "") == text


@seeded
@given(hostile, hostile, st.sampled_from([1, 5, 70]))
def test_every_post_and_reply_is_valid_and_pings_nobody(text, name, count):
    entries = [entry(n, "U1", "OQ", f"Can anyone explain {text}?", str(n)) for n in range(count)]
    entries += [entry(count + n, "U2", "IG", f"It means this: {text}", str(n)) for n in range(0, count, 2)]
    found = conversations(
        [each._replace(event=replace(each.event, workspace_url=US.url)) for each in entries], U1=name, U2=name
    )
    post = render.digest(Digest.of(CHANNEL, name, found, START), date(2026, 3, 10), "/threads")
    listing = Listing(
        text[:MAX_TYPED], Page.of(found, 0, PAGE), text[:MAX_TYPED], True, written={found[0]: text[:300]}
    )
    for payload in (post, render.reply(listing, "C1", START)):
        check_message(payload)
        assert not pings(payload)
        assert "/archives/C1/p" in str(payload)
    assert count < 70 or "more conversations" in str(post)
    quotes = Page.of([found[0].quote(each, 400) for each in found[0].entries], 0, 15)
    home = Home(found[:10], [(name[:80], "off")], "")
    for view in (views.modal(Untangled(found[0], quotes, True, found[1:6]), START), views.home(home, START)):
        check_view(view)
        assert not pings(view)
