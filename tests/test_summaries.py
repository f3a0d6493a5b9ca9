"""Generated summaries, from a stand-in for an OpenAI-compatible endpoint."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from bot.events import Deleted
from tests.helpers import CHANNEL, on_both, posted, store

ANSWER = "Write package==1.2 in your requirements"


@pytest.fixture
async def endpoint(monkeypatch, database, loaded):
    state = SimpleNamespace(
        asked=[], reply=lambda: web.json_response({"choices": [{"message": {"content": "<b>Pinned</b>"}}]})
    )

    async def complete(request):
        state.asked.append(await request.text())
        return state.reply()

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    thread = [
        posted(2, "bo", ANSWER, thread="1"),
        posted(3, "ada", "Thanks!", thread="1"),
        posted(4, "cy", "Good.", thread="1"),
    ]
    await store(database, posted(1), *thread, posted(900, "di", "good morning!"))
    async with TestServer(app, host="127.0.0.1") as server:
        monkeypatch.setenv("UNBRAID_SUMMARY_URL", str(server.make_url("/v1")))
        yield state


@on_both
async def test_a_summary_is_marked_escaped_cached_and_erased_with_its_messages(endpoint, database, unbraid):
    for _ in range(2):
        page = await asyncio.to_thread(unbraid, "digest", "--format=html")
        assert "Generated summary:</i> &lt;b&gt;Pinned" in page
    (request,) = endpoint.asked
    assert "good morning" not in request
    await store(database, Deleted(CHANNEL, "4"))
    with database.reading() as connection:
        assert not connection.exec_driver_sql("SELECT * FROM summaries").all()


@pytest.mark.parametrize(
    "reply",
    [
        lambda: web.Response(status=500),
        lambda: web.Response(text="not JSON"),
        lambda: web.json_response({"choices": [{"message": {"content": None}}]}),
        lambda: web.json_response({"choices": [{"message": {"content": " "}}]}),
        lambda: web.Response(status=307, headers={"Location": "/v1/chat/completions"}),
    ],
)
async def test_on_any_failure_the_quotes_are_shown(endpoint, unbraid, reply):
    endpoint.reply = reply
    digest = await asyncio.to_thread(unbraid, "digest")
    assert (f"> bo: {ANSWER}" in digest, "Generated" in digest, len(endpoint.asked)) == (True, False, 1)


async def test_nothing_is_sent_by_default(endpoint, unbraid, monkeypatch):
    monkeypatch.delenv("UNBRAID_SUMMARY_URL")
    assert ANSWER in await asyncio.to_thread(unbraid, "digest")
    assert not endpoint.asked
