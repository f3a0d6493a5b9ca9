import asyncio
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from bot.adapters import Core
from bot.digest import posting, scheduler
from bot.digest.posting import Publisher, Result
from bot.digest.scheduler import Scheduler
from bot.events import ChannelKey, Deleted
from bot.settings import load_settings
from bot.slack.adapter import SlackAdapter
from bot.slack.translate import Identity, translate
from bot.store.directory import change_channel
from bot.store.erasure import forget_person
from tests.helpers import DISK, PIN, channels, free_port, on_both, store

TODAY = date(2026, 3, 10)
TOMORROW = TODAY + timedelta(days=1)


@pytest.fixture
def hear(slack, database):
    return lambda event: store(
        database, translate(event, Identity(slack.team_id, slack.bot_user_id, slack.bot_id, ""))
    )


@pytest.fixture
def ask(slack, hear):
    async def ask(channel, text, hours_ago=0, **fields):
        event = slack.say(channel, slack.add_user("ada"), text, at=time.time() - hours_ago * 3600, **fields)
        await hear(event)
        return event

    return ask


@pytest.fixture
async def room(slack, ask):
    channel = slack.add_channel("help")
    await ask(channel, PIN, hours_ago=8)
    return channel


@pytest.fixture
def new_publisher(slack, database, loaded):
    async def new_publisher():
        core = Core.of(load_settings(), database)
        adapter = SlackAdapter(core)
        await adapter.sign_in()
        return Publisher(database, core.settings, core.archive, adapter.destination, core.labeller.catch_up)

    return new_publisher


@pytest.fixture
def publish(new_publisher):
    async def publish(day=TODAY):
        publisher = await new_publisher()
        return [await publisher.publish(channel, day) for channel in await publisher.channels()]

    return publish


@on_both
async def test_once_a_day_with_everything_since_the_last(slack, room, ask, publish):
    await ask(room, "Is there a conference this year, and where is it held?", hours_ago=30)
    assert await publish() == [Result.POSTED]
    await ask(room, DISK, hours_ago=1)
    assert await publish() == [Result.ALREADY_POSTED]
    assert await publish(TOMORROW) == [Result.POSTED]
    assert [word in str(slack.posts[0]) for word in ("conference", PIN, DISK)] == [False, True, False]
    assert DISK in str(slack.posts[1])


async def test_an_unanswered_question_is_carried_over_but_never_posted_alone(
    slack, ask, publish, monkeypatch
):
    channel = slack.add_channel("help")
    question = await ask(channel, PIN, hours_ago=20)
    await publish()
    assert await publish(TOMORROW) == [Result.QUIET]
    await ask(channel, DISK, hours_ago=10)
    await publish(TOMORROW)
    assert PIN in str(slack.posts[1])
    assert "asked 20 h ago" in str(slack.posts[1])
    monkeypatch.setattr("bot.digest.composing.CARRIED_OVER", timedelta(hours=15))
    await ask(channel, "Is there a conference this year, and where is it held?")
    await publish(TOMORROW + timedelta(days=1))
    assert [word in str(slack.posts[2]) for word in (question["ts"][:10], DISK, "Just asked")] == [
        False,
        True,
        True,
    ]


async def test_a_quiet_day_is_skipped_and_does_not_count(slack, ask, publish):
    channel = slack.add_channel("help")
    await ask(channel, "good morning!", hours_ago=9)
    assert await publish() == [Result.QUIET]
    await ask(channel, PIN)
    assert await publish() == [Result.POSTED]


@on_both
async def test_processes_that_race_post_once(slack, room, publish):
    await asyncio.gather(*(publish() for _ in range(4)))
    assert len(slack.posts) == 1


@on_both
async def test_a_race_across_midnight_posts_the_same_news_once(slack, room, publish):
    await asyncio.gather(publish(TODAY), publish(TOMORROW))
    assert len(slack.posts) == 1


async def test_a_message_that_arrives_meanwhile_is_in_the_next_digest_only(
    slack, room, ask, publish, new_publisher
):
    publisher = await new_publisher()

    async def interrupted(channel, settle=publisher._settle):
        await ask(room, DISK)
        await settle(channel)

    publisher._settle = interrupted
    await publisher.publish((await publisher.channels())[0], TODAY)
    await publish(TOMORROW)
    assert [DISK in str(post) for post in slack.posts] == [False, True]


@on_both
async def test_a_crash_between_posting_and_recording_doubles_nothing(slack, room, publish, monkeypatch):
    with monkeypatch.context() as crashing:
        crashing.setattr(posting.digests, "confirm", lambda *_: 1 / 0)
        assert await publish() == [Result.FAILED]
    assert await publish() == [Result.ALREADY_POSTED]
    assert len(slack.posts) == 1


async def test_a_rate_limit_is_waited_out(slack, room, publish):
    slack.throttle("chat.postMessage")
    assert await publish() == [Result.POSTED]
    assert (slack.calls.count("chat.postMessage"), len(slack.posts)) == (2, 1)


@on_both
async def test_a_post_whose_answer_was_lost_is_found_again_behind_other_messages(slack, room, publish):
    slack.drop_after("chat.postMessage")
    slack.fail("conversations.history", "fatal_error")
    assert await publish() == [Result.FAILED]
    for number in range(3 * slack.page_size):
        slack.say(room, "U1", f"later {number}")
    assert await publish() == [Result.ALREADY_POSTED]
    assert len(slack.posts) == 1


@on_both
async def test_a_post_that_never_arrived_is_sent_once_its_lease_ends(slack, room, publish, monkeypatch):
    slack.fail("chat.postMessage", "fatal_error")
    assert await publish() == [Result.FAILED]
    assert await publish() == [Result.BUSY]
    monkeypatch.setattr(posting, "LEASE", timedelta(0))
    assert await publish() == [Result.POSTED]
    assert len(slack.posts) == 1


async def test_a_post_that_could_not_connect_is_tried_again_at_once(slack, room, new_publisher, publish):
    publisher = await new_publisher()

    async def then_go_offline(channel, refresh=publisher._destination.refresh):
        await refresh(channel)
        publisher._destination._installations._settings.api_url = f"http://127.0.0.1:{free_port()}/"

    publisher._destination.refresh = then_go_offline
    assert await publisher.publish((await publisher.channels())[0], TODAY) == Result.FAILED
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


async def test_a_shared_channel_starts_with_its_digest_off(slack, ask, database, publish):
    await ask(slack.add_channel("with-customers", shared=True), PIN)
    assert await publish() == [Result.OFF]
    await database.write(change_channel, (await channels(database))[0], digest_on=True)
    assert await publish() == [Result.POSTED]


@on_both
@pytest.mark.parametrize("erasure", ["deleted", "edited", "forgotten"])
async def test_a_digest_is_mended_when_what_it_quotes_is_erased(
    slack, room, ask, hear, database, publish, new_publisher, erasure
):
    regretted = await ask(room, DISK, hours_ago=2)
    await publish()
    publisher = await new_publisher()
    await publisher.mend()
    assert not slack.updates
    if erasure == "deleted":
        await store(database, Deleted(ChannelKey("slack", slack.team_id, room), regretted["ts"]))
    elif erasure == "edited":
        await hear(slack.edit(room, regretted["ts"], "Never mind"))
    else:
        await database.write(forget_person, "slack", slack.team_id, regretted["user"])
    slack.fail("chat.update", "fatal_error")
    assert [await publisher.mend() for _ in range(3)] == [False, True, True]
    (update,) = slack.updates
    assert (update["ts"], PIN in str(update), "docker" in str(update)) == (slack.posts[0]["ts"], True, False)


@pytest.mark.parametrize("reader", ["member", "guest", "outsider"])
async def test_a_rollup_takes_only_public_channels_and_only_to_insiders(slack, room, ask, publish, reader):
    await ask(slack.add_channel("secret", private=True), DISK)
    await ask(slack.add_channel("partners", shared=True), DISK)
    await ask(slack.add_channel("unnamed"), DISK)
    overview = slack.add_channel("overview", shared=reader == "outsider")
    await ask(overview, "Is there a conference this year, and where is it held?")
    slack.add_user("vi", is_restricted=reader == "guest")
    await publish()
    Path("config.toml").write_text(
        '[[digest.rollups]]\ninto = "#overview"\nchannels = ["help", "secret", "partners"]'
    )
    for channel in (room, "C00000002", "C00000003", "C00000004"):
        await ask(channel, "Where do I find the logs of the nightly job?" if channel == room else DISK)
    await publish(TOMORROW)
    posted = str([post for post in slack.posts if post["channel"] == overview])
    assert ["nightly job" in posted, "#help" in posted, "docker" in posted] == [reader == "member"] * 2 + [
        False
    ]


@pytest.fixture
def new_scheduler(database, room, new_publisher):
    async def new_scheduler(since, **schedule):
        await database.write(change_channel, (await channels(database))[0], scheduled_until=since, **schedule)
        return Scheduler(database, load_settings().digest, await new_publisher())

    return new_scheduler


def days_posted(slack):
    return [post["metadata"]["event_payload"]["day"] for post in slack.posts]


@on_both
@pytest.mark.parametrize("change", [datetime(2026, 3, 29, tzinfo=UTC), datetime(2026, 10, 25, tzinfo=UTC)])
async def test_two_schedulers_post_once_a_day_through_a_clock_change(slack, room, ask, new_scheduler, change):
    start, schedule = (
        change - timedelta(hours=1),
        {"digest_zone": "Europe/Berlin", "digest_time": datetime.min.time().replace(2, 30)},
    )
    pair = [await new_scheduler(start, **schedule) for _ in range(2)]
    for minutes in [*range(0, 240, 30), 26 * 60, 27 * 60]:
        await ask(room, DISK)
        await asyncio.gather(*(each.post_due(start + timedelta(minutes=minutes)) for each in pair))
    assert days_posted(slack) == [str(change.date() + timedelta(days=day)) for day in range(2)]


@on_both
async def test_missed_digests_are_posted_late_and_once_even_after_a_failure(
    slack, room, ask, new_scheduler, monkeypatch
):
    monkeypatch.setattr(scheduler, "RETRY_AFTER", timedelta(0))
    monday = datetime(2026, 3, 9, 8, tzinfo=UTC)
    late = await new_scheduler(monday - timedelta(days=6), digest_days="01234")
    slack.fail("chat.postMessage", "restricted_action")
    for _ in range(3):
        await late.post_due(monday)
        await ask(room, DISK)
    assert days_posted(slack) == ["2026-03-06"]


async def test_a_channel_that_was_quiet_at_its_time_gets_no_digest_later_that_night(
    slack, room, ask, new_scheduler
):
    evening = datetime(2026, 3, 9, 21, 1, tzinfo=UTC)
    nightly = await new_scheduler(evening - timedelta(days=1, hours=1))
    for now in (evening - timedelta(days=1), evening):
        await nightly.post_due(now)
    await ask(room, DISK)
    await nightly.post_due(evening + timedelta(hours=1))
    assert days_posted(slack) == ["2026-03-08"]
