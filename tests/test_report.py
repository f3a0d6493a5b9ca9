"""The HTML report, in a real browser."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from bot.demo import SAMPLE

HOSTILE = '</span><script>document.title = "ran"</script><img src="http://127.0.0.1:1/x"> why does this fail?'


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        ).new_page()


@pytest.fixture
def listed(unbraid, loaded):
    """Writes the report. It comes before the browser, whose event loop would be in the command's way."""
    line = {"channel": HOSTILE, "id": '"><b>', "ts": "2026-03-10T08:00Z", "user": HOSTILE, "text": HOSTILE}
    Path("chat.jsonl").write_text(SAMPLE.read_text("utf-8") + json.dumps(line), "utf-8")
    Path("report.html").write_text(unbraid("digest", "chat.jsonl", "--format", "html"), "utf-8")
    return json.loads(unbraid("digest", SAMPLE, "--format", "json"))["conversations"]


def test_the_report_colours_filters_and_charts_and_keeps_text_as_text(listed, page, sample):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(Path("report.html").resolve().as_uri())

    assert (len(requested), page.title(), page.locator("script, img").count()) == (1, "Unbraid report", 0)
    assert HOSTILE in page.locator("#c2 li").text_content()
    stream = page.locator("#c1 li:visible")
    assert stream.count() == sum(not event.message.system for event in sample)
    colours = page.locator("#c1 article").evaluate_all(
        "all => all.map(each => getComputedStyle(each).borderLeftColor)"
    )
    assert len(set(colours)) == len(colours) > 5
    assert [chart.locator("rect").count() for chart in page.locator("#c1 svg").all()] == [9, 9, 9]

    page.get_by_label("Unanswered").check()
    unanswered = [each for each in listed if each["status"] == "open"]
    assert page.locator("#c1 article:visible").count() == len(unanswered) > 0
    assert stream.count() == sum(len(each["messages"]) for each in unanswered)
    page.locator("#c1 article:visible h4 a").first.click()
    assert unanswered[0]["quotes"][0]["text"][:50] in page.locator("li:target").text_content()
