import asyncio
import time
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bot.digest import posting, scheduler
from bot.digest.posting import Publisher, Result
from bot.settings import DigestSettings, load_settings
from bot.slack.adapter import SlackAdapter
from bot.slack.client import web_client
from bot.slack.destination import SlackDestination
from bot.slack.translate import Identity, translate
from tests.helpers import free_port, store

TODAY = date(2026, 3, 10)
TOMORROW = TODAY + timedelta(days=1)
PIN = "How do I pin a package to one version?"
DISK = "Why does my docker build run out of disk space?"


@pytest.fixture
def ask(slack, database):
    async def ask(channel, text, hours_ago=0):
        event = slack.say(channel, slack.add_user("ada"), text, at=time.time() - hours_ago * 3600)
        await store(database, translate(event, Identity(slack.team_id, slack.bot_user_id, slack.bot_id, "")))

    return ask


@pytest.fixture
async def room(slack, ask):
    channel = slack.add_channel("help")
    await ask(channel, PIN, hours_ago=8)
    return channel


@pytest.fixture
async def new_publisher(slack, database, new_labeller):
    adapter = await SlackAdapter.sign_in(load_settings().slack, database)
    return lambda: Publisher(database, new_labeller(), adapter.destination)


@pytest.fixture
def publish(new_publisher):
    async def publish(day=TODAY):
        return list((await new_publisher().publish(day)).elements())

    return publish


async def test_once_a_day_with_everything_since_the_last(slack, room, ask, publish):
    await ask(room, "Is there a conference this year, and where is it held?", hours_ago=30)
    assert await publish() == [Result.POSTED]
    await ask(room, DISK, hours_ago=1)
    assert await publish() == [Result.ALREADY_POSTED]
    assert await publish(TOMORROW) == [Result.POSTED]
    quoted = [[word in str(post) for word in ("conference", PIN, DISK)] for post in slack.posts]
    assert quoted == [[False, True, False], [False, False, True]]


async def test_a_quiet_day_is_skipped_and_does_not_count(slack, ask, publish):
    channel = slack.add_channel("help")
    await ask(channel, "good morning!", hours_ago=9)
    assert await publish() == [Result.QUIET]
    await ask(channel, PIN)
    assert await publish() == [Result.POSTED]


async def test_processes_that_race_post_once(slack, room, publish):
    await asyncio.gather(*(publish() for _ in range(4)))
    assert len(slack.posts) == 1


async def test_a_race_across_midnight_posts_the_same_news_once(slack, room, publish):
    await asyncio.gather(publish(TODAY), publish(TOMORROW))
    assert len(slack.posts) == 1


async def test_a_message_that_arrives_meanwhile_is_in_the_next_digest_only(
    slack, room, ask, publish, monkeypatch
):
    async def interrupted(*arguments, build=posting.stored_digest):
        if not slack.posts:
            await ask(room, DISK)
        return await build(*arguments)

    monkeypatch.setattr(posting, "stored_digest", interrupted)
    await publish(TODAY)
    await publish(TOMORROW)
    assert [DISK in str(post) for post in slack.posts] == [False, True]


async def test_a_rate_limit_is_waited_out(slack, room, publish):
    slack.throttle("chat.postMessage")
    assert await publish() == [Result.POSTED]
    assert (slack.calls.count("chat.postMessage"), len(slack.posts)) == (2, 1)


async def test_a_post_whose_answer_was_lost_is_found_again_behind_other_messages(slack, room, publish):
    slack.drop_after("chat.postMessage")
    slack.fail("conversations.history", "fatal_error")
    assert await publish() == [Result.FAILED]
    for number in range(3 * slack.page_size):
        slack.say(room, "U1", f"later {number}")
    assert await publish() == [Result.ALREADY_POSTED]
    assert len(slack.posts) == 1


async def test_a_post_that_never_arrived_is_sent_once_its_lease_ends(slack, room, publish, monkeypatch):
    slack.fail("chat.postMessage", "fatal_error")
    assert await publish() == [Result.FAILED]
    assert await publish() == [Result.BUSY]
    monkeypatch.setattr(posting, "LEASE", timedelta(0))
    assert await publish() == [Result.POSTED]
    assert len(slack.posts) == 1


async def test_a_post_that_could_not_connect_is_tried_again_at_once(
    slack, room, database, new_labeller, publish
):
    unreachable = web_client(load_settings().slack)
    unreachable.base_url = f"http://127.0.0.1:{free_port()}/"
    destination = SlackDestination(unreachable, Identity(slack.team_id, slack.bot_user_id, slack.bot_id, ""))
    assert await Publisher(database, new_labeller(), destination).publish(TODAY) == {Result.FAILED: 1}
    assert await publish() == [Result.POSTED]


async def test_a_refusal_or_a_closed_channel_does_not_hold_up_the_rest(slack, room, ask, publish):
    for name, member in [("left", False), ("fine", True)]:
        await ask(slack.add_channel(name, member=member), DISK)
    slack.fail("chat.postMessage", "restricted_action")
    assert await publish() == [Result.FAILED, Result.CLOSED, Result.POSTED]
    assert await publish() == [Result.POSTED, Result.CLOSED, Result.ALREADY_POSTED]


async def test_the_command_posts_once_and_fails_loudly(slack, room, unbraid):
    slack.fail("chat.postMessage", "restricted_action")
    assert "1 failed" in await asyncio.to_thread(unbraid, "digest", "--post", succeeds=False)
    assert "1 posted" in await asyncio.to_thread(unbraid, "digest", "--post", "--channel", "#Help")
    assert "1 already posted today" in await asyncio.to_thread(unbraid, "digest", "--post")
    assert len(slack.posts) == 1
    assert "ada" in str(slack.posts)


async def test_the_scheduler_tries_again_after_a_failure(slack, room, new_publisher, monkeypatch):
    monkeypatch.setattr(scheduler, "RETRY_AFTER", timedelta(0))
    slack.fail("chat.postMessage", "restricted_action")
    zone = ZoneInfo("Asia/Kathmandu")
    due = datetime.now(zone) + timedelta(seconds=3)
    with scheduler.scheduled(new_publisher(), DigestSettings(time=f"{due:%H:%M:%S}", timezone=zone)):
        post = await slack.next_post(timeout=120)
    assert post["metadata"]["event_payload"] == {"day": due.date().isoformat()}
