"""Digests as files."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from bot import wording
from bot.conversations.conversation import Conversation, Quote
from bot.conversations.quoting import one_line
from bot.digest.content import Digest
from bot.digest.report import Report
from bot.files.chat_lines import place_of, timestamp

_WIDTH = 100
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&#!$]")
# Not only Slack: GitHub and other places that Markdown is pasted into notify on a bare @name.
_AT_NAME = re.compile(r"@(?=\w)")
# Spreadsheets that split at semicolons start a new cell after each.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@])')
_COLUMNS = (
    *("channel", "id", "status", "confidence", "title", "asked", "asker", "question", "answerer", "answer"),
    *("minutes_to_answer", "messages", "people", "last_active", "link", "generated_summary"),
)


def render(digests: Sequence[Digest], form: str, zone: tzinfo) -> str:
    listed = [(digest, each) for digest in digests for each in digest.conversations]
    if form == "json":
        return json.dumps({"conversations": [_as_json(*pair) for pair in listed]}, ensure_ascii=False)
    if form == "csv":
        table = io.StringIO()
        rows = ([_as_cell(value) for value in _as_row(*pair, zone)] for pair in listed)
        csv.writer(table, lineterminator="\n").writerows([_COLUMNS, *rows])
        return table.getvalue().removesuffix("\n")
    active, templates = [digest for digest in digests if digest.conversations], _templates(zone)
    if form == "html":
        return templates.get_template("report.html.jinja").render(
            reports=[Report(each, zone) for each in active]
        )
    template = templates.get_template(f"{form}.jinja")
    return (
        "\n\n\n".join(template.render(digest=each).strip() for each in active)
        or "No conversations in this period."
    )


def _templates(zone: tzinfo) -> Environment:
    templates = Environment(
        loader=PackageLoader("bot.digest"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "GENERATED": wording.GENERATED,
        "STATUS": wording.STATUS,
        "kind_of": wording.kind_of,
    }
    templates.filters |= {
        "counted": wording.counted,
        "duration": wording.duration,
        "local": lambda time, form="%a %d %b %Y %H:%M": time.astimezone(zone).strftime(form),
        "hanging": _hanging,
        "literal": lambda text: _AT_NAME.sub("@\u2060", _MARKDOWN.sub(r"\\\g<0>", text)),
    }
    return templates


def _hanging(text: str, first: str) -> str:
    indent = " " * len(first)
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _as_json(digest: Digest, conversation: Conversation) -> dict[str, Any]:
    def quoted(quote: Quote) -> dict[str, Any]:
        return {"id": quote.message.id, "speaker": quote.speaker, "text": quote.text, "link": quote.link}

    return place_of(conversation.asked) | {
        "id": conversation.key,
        "title": conversation.title,
        "status": conversation.status,
        "confidence": round(conversation.verdict.confidence, 3),
        "question": conversation.asked.message.id,
        "answer": conversation.answer.message.id if conversation.answer else None,
        "asked": timestamp(conversation.asked.message.time),
        "people": conversation.people,
        "messages": [message.id for message in conversation.messages],
        "quotes": [quoted(quote) for quote in (conversation.question, *conversation.quotes)],
        "generated_summary": digest.written.get(conversation),
    }


def _as_row(digest: Digest, conversation: Conversation, zone: tzinfo) -> list[object]:
    question, answer, wait = conversation.question, conversation.answer, conversation.wait_for_answer
    asked, last_active = (
        time.astimezone(zone).isoformat(" ", "seconds")
        for time in (question.message.time, conversation.last_active)
    )
    return [
        *(
            digest.channel_name,
            conversation.key,
            conversation.status,
            round(conversation.verdict.confidence, 3),
        ),
        *(conversation.title, asked, question.speaker, question.text),
        *((answer.speaker, answer.text) if answer else (None, None)),
        None if wait is None else round(wait.total_seconds() / 60, 1),
        *(len(conversation.entries), ", ".join(conversation.people), last_active, question.link),
        digest.written.get(conversation),
    ]


def _as_cell(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA.sub(r"\1'", one_line(value)) if isinstance(value, str) else value
