"""The manifest, the doctor and "Add to Slack"."""

import asyncio
import json
import os
import re
from pathlib import Path

import aiohttp
import pytest
from click.testing import CliRunner
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from bot.cli import main
from bot.store.workspaces import installed
from tests.fake_slack.permissions import EVENTS, METHODS
from tests.fake_slack.web_api import CLIENT_SECRET
from tests.helpers import DISK, PIN, on_both, stored
from tests.running import caught_up, only, running

SOURCE = "".join(file.read_text() for file in (Path(__file__).parents[1] / "bot/slack").glob("*.py"))


def test_the_manifest_asks_for_exactly_what_the_calls_and_events_need(unbraid):
    app = json.loads(unbraid("manifest"))
    called = {
        name.replace("_", ".")
        for name in re.findall(r"\.([a-z]+_\w+)\(", SOURCE)
        if hasattr(AsyncWebClient, name)
    }
    assert called == set(METHODS)
    events = app["settings"]["event_subscriptions"]["bot_events"]
    needed = {scope for method in called for scope in METHODS[method]} | {EVENTS[event] for event in events}
    assert set(app["oauth_config"]["scopes"]["bot"]) == needed - {None} | {"commands"}
    assert all(event.partition(".")[0].replace("group_", "channel_") in SOURCE for event in events)


@pytest.mark.parametrize("url", [None, "https://bot.example/"])
def test_the_link_holds_the_manifest_for_either_transport(monkeypatch, url):
    monkeypatch.setenv("SLACK_COMMAND", "/untangle")
    result = CliRunner().invoke(main, ["manifest", *(["--url", url] if url else [])])
    app = json.loads(result.stdout)
    assert json.loads(URL(result.stderr.split()[-1]).query["manifest_json"]) == app
    assert app["features"]["slash_commands"][0]["command"] == "/untangle"
    assert app["settings"]["socket_mode_enabled"] == (not url)
    assert result.stdout.count("https://bot.example/slack/events") == (3 if url else 0)


async def doctor():
    result = await asyncio.to_thread(CliRunner().invoke, main, ["doctor"], catch_exceptions=False)
    assert "xoxb-fake" not in result.output
    return result.exit_code, result.stdout


async def test_the_doctor_passes_a_sound_set_up_and_notices_a_missing_invitation(slack, transport):
    code, said = await doctor()
    assert (code, "/invite" in said, "device cpu" in said or "device cuda" in said) == (0, True, True)
    slack.add_channel("help")
    assert {line.split()[0] for line in (await doctor())[1].splitlines()} == {"ok"}


async def test_the_doctor_names_every_failure_and_its_remedy(slack, transport, monkeypatch):
    slack.scopes = [scope for scope in slack.scopes if scope != "reactions:read"]
    monkeypatch.setenv("SLACK_APP_TOKEN", "wrong")
    monkeypatch.setenv("UNBRAID_DATABASE_URL", "mysql://nowhere")
    monkeypatch.setenv("UNBRAID_MODEL_FOLDER", "absent")
    code, said = await doctor()
    assert (code, said.count("FAIL")) == (1, 4)
    for remedy in ("lacks reactions:read", "connections:write", "UNBRAID_DATABASE_URL", "not a model folder"):
        assert remedy in said
    monkeypatch.setenv("SLACK_BOT_TOKEN", "wrong")
    assert "invalid_auth. Copy the Bot User OAuth Token" in (await doctor())[1]


@pytest.fixture
def many(transport, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN")
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", CLIENT_SECRET)
    monkeypatch.setenv("SLACK_ENCRYPTION_KEY", "k" * 32)
    monkeypatch.setenv("SLACK_ALLOWED_WORKSPACES", "T0FAKE, E0GRID")


async def visit(path, state=None, **query):
    url = URL(f"http://127.0.0.1:{os.environ['UNBRAID_PORT']}/slack/{path}").with_query(
        query | ({"state": state} if state else {})
    )
    cookie = {"Cookie": f"slack-app-oauth-state={query.get('cookie', state)}"}
    async with aiohttp.request("GET", url, headers=cookie, allow_redirects=False) as response:
        return response


async def new_state():
    return URL((await visit("install")).headers["Location"]).query["state"]


async def install(workspace):
    return (await visit("oauth_redirect", await new_state(), code=workspace.approve_installation())).status


@only("http")
async def test_only_admitted_workspaces_install_and_only_with_a_fresh_state(
    slack, many, database, monkeypatch
):
    other = slack.add_workspace("T0OTHER")
    async with running():
        state, code = await new_state(), slack.approve_installation()
        assert (await visit("oauth_redirect", "forged", code=code)).status == 400
        assert (await visit("oauth_redirect", state, code=code, cookie="another browser's")).status == 400
        assert [(await visit("oauth_redirect", state, code=code)).status for _ in range(2)] == [200, 400]
        assert (await install(other), other.bot_token) == (403, None)
    assert list(await database.read(installed, "slack")) == [slack.team_id]
    monkeypatch.delenv("SLACK_ALLOWED_WORKSPACES")
    async with running():
        assert (await visit("install")).status == 403


@on_both
@only("http")
async def test_workspaces_never_see_each_others_data_and_uninstalling_erases_the_token(
    slack, many, database, room, ada
):
    other = slack.add_workspace("T0OTHER")
    other.enterprise_id = "E0GRID"
    assert (other.add_channel("help"), other.add_user("bo")) == (room, ada)
    async with running():
        for workspace, question in [(slack, PIN), (other, DISK)]:
            assert await install(workspace) == 200
            assert await workspace.deliver(workspace.say(room, ada, question))
        await caught_up(database)
        for typed in ("", "all", "search docker", "search package"):
            assert DISK not in str(await slack.command(room, ada, typed))
            assert PIN not in str(await other.command(room, ada, typed))
        assert DISK in str(await other.command(room, ada))
        assert not [
            sealed for sealed in (await database.read(installed, "slack")).values() if b"xoxb" in sealed
        ]
        assert await other.deliver({"type": "app_uninstalled"})
        assert list(await database.read(installed, "slack")) == [slack.team_id]


@only("http")
async def test_a_shared_channels_one_event_reaches_both_workspaces_as_does_an_opt_out(
    slack, many, database, ada
):
    other = slack.add_workspace("T0OTHER")
    other.enterprise_id = "E0GRID"
    (room,) = {workspace.add_channel("together", shared=True) for workspace in (slack, other)}
    async with running():
        assert [await install(slack), await install(other)] == [200, 200]
        await other.called("conversations.history")
        await caught_up(database)
        assert await slack.deliver(slack.wrap(slack.say(room, ada, PIN)) | {"team_id": "T0STRANGER"})
        assert {event.channel.workspace for event, _ in await stored(database)} == {
            slack.team_id,
            other.team_id,
        }
        await slack.command(room, ada, "forget-me")
        assert await slack.deliver(slack.say(room, ada, DISK))
    assert await stored(database) == []


@only("http")
async def test_a_token_is_rotated_before_it_expires_and_kept_across_a_restart(
    slack, many, database, room, ada
):
    slack.refresh_token, slack.token_seconds = "rotating", 60
    slack.say(room, ada, PIN)
    slack.stall("auth.test", 0.2)
    async with running():
        installing = asyncio.create_task(install(slack))
        await slack.called("auth.test")
        first, slack.token_seconds = slack.bot_token, 43_200
        assert await installing == 200
        await caught_up(database)
    async with running():
        assert PIN in str(await slack.command(room, ada))
    assert (slack.bot_token != first, slack.calls.count("oauth.v2.access")) == (True, 2)
