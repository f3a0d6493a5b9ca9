"""The fake is only useful while it refuses what Slack refuses, as seen through the real SDK."""

import asyncio
import json
from types import SimpleNamespace

import aiohttp
import pytest
from aiohttp.test_utils import TestServer
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.webhook.async_client import AsyncWebhookClient

from tests.fake_slack import FakeSlack, pings

DIVIDER = {"type": "divider"}
over_http = pytest.mark.parametrize("bot", ["http"], indirect=True)
over_socket = pytest.mark.parametrize("bot", ["socket"], indirect=True)


def mrkdwn(text, **options):
    return {"type": "mrkdwn", "text": text, **options}


def section(text, **options):
    return {"type": "section", "text": mrkdwn(text, **options)}


def rich(*elements):
    return {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": list(elements)}]}


async def error_of(call):
    with pytest.raises(SlackApiError) as caught:
        await call
    return caught.value.response["error"]


async def history(client, channel, **args):
    pages = await client.conversations_history(channel=channel, **args)
    return [message async for page in pages for message in page["messages"]]


@pytest.fixture
async def slack():
    async with FakeSlack() as slack:
        yield slack


@pytest.fixture
def client(slack):
    return AsyncWebClient(slack.bot_token, base_url=slack.api_url, retry_handlers=[])


@pytest.fixture
def general(slack):
    return slack.add_channel("general")


@pytest.fixture
def ada(slack):
    return slack.add_user("ada")


@pytest.fixture(params=["socket", "http"])
async def bot(request, slack, client):
    app = AsyncApp(client=client, signing_secret=slack.signing_secret)
    bot = SimpleNamespace(app=app, heard=asyncio.Queue())

    @app.event("message")
    async def listen(request):
        bot.heard.put_nowait(request)

    if request.param == "http":
        async with TestServer(app.web_app()) as server:
            slack.use_http(str(server.make_url("/slack/events")))
            yield bot
    else:
        handler = AsyncSocketModeHandler(app, slack.app_token)
        await handler.connect_async()
        await slack.connected()
        yield bot
        await handler.close_async()


async def test_each_method_wants_its_own_token(slack, client):
    assert (await client.auth_test())["user_id"] == slack.bot_user_id
    assert await error_of(client.auth_test(token=slack.app_token)) == "invalid_auth"
    assert await error_of(client.apps_connections_open(app_token=slack.bot_token)) == "invalid_auth"
    assert await error_of(AsyncWebClient(base_url=slack.api_url).auth_test()) == "not_authed"
    assert await error_of(client.team_info()) == "unknown_method"


async def test_history_comes_in_short_pages_without_replies(slack, client, general, ada):
    stamps = [slack.say(general, ada, "hello", at=1_700_000_000)["ts"] for _ in range(5)]
    slack.say(general, ada, "reply", thread_ts=stamps[0])
    page = await client.conversations_history(channel=general, limit=999)
    assert (len(page["messages"]), page["has_more"]) == (slack.page_size, True)
    assert [m["ts"] for m in await history(client, general)] == stamps[::-1]
    window = {"oldest": stamps[1], "latest": stamps[3]}
    assert [m["ts"] for m in await history(client, general, **window)] == [stamps[2]]
    assert len(await history(client, general, inclusive=True, **window)) == 3


async def test_edits_and_deletions_change_history_but_not_earlier_events(slack, client, general, ada):
    parent = slack.say(general, ada, "first")
    reply = slack.say(general, ada, "reply", thread_ts=parent["ts"])
    edit = slack.edit(general, parent["ts"], "second")
    assert slack.delete(general, parent["ts"])["message"]["subtype"] == "tombstone"
    assert parent["text"] == edit["previous_message"]["text"] == "first"
    assert edit["message"]["text"] == "second"
    assert [m["user"] for m in await history(client, general)] == ["USLACKBOT"]
    assert slack.delete(general, reply["ts"])["deleted_ts"] == reply["ts"]
    assert await history(client, general) == []


async def test_membership_limits_listing_and_posting(slack, client, general):
    private = slack.add_channel("private", private=True)
    unjoined = slack.add_channel("unjoined", member=False)
    assert [c["id"] for c in (await client.users_conversations())["channels"]] == [general]
    both = await client.users_conversations(types="public_channel,private_channel")
    assert [c["id"] for c in both["channels"]] == [general, private]
    assert await error_of(client.api_call("chat.postMessage", json={"channel": general})) == "no_text"
    slack.channels[private].member = False
    slack.channels[general].archived = True
    errors = [await error_of(client.chat_postMessage(channel=c, text="hi")) for c in slack.channels]
    assert errors == ["is_archived", "channel_not_found", "not_in_channel"]
    assert (await client.conversations_info(channel=unjoined))["channel"]["is_member"] is False
    assert slack.posts == []


@pytest.mark.parametrize(
    ("limit", "build"),
    [
        (50, lambda n: [DIVIDER] * n),
        (3000, lambda n: [section("x" * n)]),
        (10, lambda n: [{"type": "section", "fields": [mrkdwn("x")] * n}]),
        (2000, lambda n: [{"type": "section", "fields": [mrkdwn("x" * n)]}]),
        (150, lambda n: [{"type": "header", "text": {"type": "plain_text", "text": "x" * n}}]),
        (255, lambda n: [{**DIVIDER, "block_id": "x" * n}]),
        (10, lambda n: [{"type": "context", "elements": [mrkdwn("x")] * n}]),
        (25, lambda n: [{"type": "actions", "elements": [{"type": "datepicker"}] * n}]),
        (1, lambda n: [rich({"type": "text", "text": "x"[n - 1 :]})]),
    ],
)
async def test_block_limits_are_exact(client, general, limit, build):
    assert (await client.chat_postMessage(channel=general, text="hi", blocks=build(limit)))["ok"]
    too_much = client.chat_postMessage(channel=general, text="hi", blocks=build(limit + 1))
    assert await error_of(too_much) == "invalid_blocks"


async def test_total_size_is_limited_in_form_posts_too(client, general):
    form = {"channel": general, "blocks": json.dumps([section("x" * 3000)] * 4)}
    assert await error_of(client.api_call("chat.postMessage", data=form)) == "msg_blocks_too_long"


async def test_faults_are_used_up_in_order(slack, client):
    slack.throttle("auth.test", retry_after=7)
    slack.fail("auth.test", "fatal_error")
    slack.stall("auth.test", 3600)
    with pytest.raises(SlackApiError) as caught:
        await client.auth_test()
    assert (caught.value.response.status_code, caught.value.response.headers["Retry-After"]) == (429, "7")
    assert await error_of(client.auth_test()) == "fatal_error"
    stalled = asyncio.create_task(client.auth_test())
    while len(slack.calls) < 3:
        await asyncio.sleep(0.01)
    assert (await client.auth_test())["ok"]
    assert stalled.cancel()


async def test_a_dropped_post_is_in_history_with_its_metadata(slack, client, general):
    metadata = {"event_type": "digest", "event_payload": {"key": "1"}}
    slack.drop_after("chat.postMessage")
    with pytest.raises(aiohttp.ServerDisconnectedError):
        await client.chat_postMessage(channel=general, text="hi", metadata=metadata)
    assert slack.echo(await slack.next_post())["bot_id"] == slack.bot_id
    assert "metadata" not in (await history(client, general))[0]
    assert (await history(client, general, include_all_metadata=True))[0]["metadata"] == metadata


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"text": "<@U1> <!here|here> <!subteam^S1>"}, ["<@U1>", "<!here|here>", "<!subteam^S1>"]),
        ({"text": "&lt;@U1&gt; @here <#C1> <!date^1^{date}|today>", "parse": "none"}, []),
        ({"text": "hi", "link_names": True, "parse": "full"}, ["link_names", "parse:full"]),
        ({"blocks": [section("_@channel_ ada@here.example")]}, ["@channel"]),
        ({"blocks": [section("@channel <!everyone>", verbatim=True)]}, ["<!everyone>"]),
        (
            {"blocks": [rich({"type": "text", "text": "<@U1>"}, {"type": "user", "user_id": "U2"})]},
            ["user:U2"],
        ),
        ({"attachments": [{"text": "<@U1>", "blocks": [section("@here")]}]}, ["<@U1>", "@here"]),
    ],
)
def test_pings(payload, expected):
    assert pings(payload) == expected


async def test_events_reach_bolt_and_unhandled_ones_are_not_acknowledged(slack, bot, general, ada):
    wrapper = slack.wrap(slack.say(general, ada, "héllo"))
    assert await slack.deliver(wrapper, retry=2)
    request = await asyncio.wait_for(bot.heard.get(), 10)
    assert (request.body, request.headers["x-slack-retry-num"]) == (wrapper, ["2"])
    assert not await slack.deliver({"type": "channel_deleted", "channel": general}, timeout=0.1)


@over_socket
async def test_delivery_resumes_after_a_reconnect(slack, bot, general, ada):
    await slack.request_reconnect()
    await slack.connected()
    assert slack.calls.count("apps.connections.open") == 2
    assert await slack.deliver(slack.say(general, ada, "hello"))


@over_http
async def test_bad_signatures_are_not_acknowledged(slack, bot, general, ada):
    event = slack.say(general, ada, "hello")
    assert not await slack.deliver(event, secret="wrong")
    assert not await slack.deliver(event, timestamp=1_700_000_000)
    assert bot.heard.empty()


@pytest.mark.parametrize("deferred", [False, True])
async def test_command_replies_are_returned_and_checked(slack, bot, general, ada, deferred):
    @bot.app.command("/threads")
    async def answer(ack, respond, command):
        if deferred:
            await ack()
        await (respond if deferred else ack)(text="hi", blocks=[DIVIDER] * int(command["text"]))

    assert (await slack.command(general, ada, "1"))["blocks"] == [DIVIDER]
    with pytest.raises(AssertionError, match="invalid_blocks"):
        await slack.command(general, ada, "51")


async def test_response_url_works_five_times(slack, bot, general, ada):
    @bot.app.command("/threads")
    async def answer(ack, command):
        await ack(command["response_url"])

    webhook = AsyncWebhookClient((await slack.command(general, ada))["text"])
    assert [(await webhook.send(text="hi")).status_code for _ in range(6)] == [200] * 5 + [404]
