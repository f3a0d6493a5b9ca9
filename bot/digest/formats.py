"""Digests as text, Markdown and JSON."""

import json
import re
import textwrap
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from bot.conversations.conversation import Conversation
from bot.digest.content import Digest
from bot.files.chat_lines import place_of
from bot.wording import counted

_WIDTH = 100
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~&#!$]")
# Not only Slack: GitHub and other places that Markdown is pasted into notify on a bare @name.
_AT_NAME = re.compile(r"@(?=\w)")


def render(digests: Sequence[Digest], form: str, zone: tzinfo) -> str:
    if form == "json":
        listed = [_as_json(digest, each) for digest in digests for each in digest.conversations]
        return json.dumps({"conversations": listed}, ensure_ascii=False)
    templates = Environment(
        loader=PackageLoader("bot.digest", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "counted": counted,
        "local": lambda time: f"{time.astimezone(zone):%a %d %b %Y %H:%M}",
        "hanging": _hanging,
        "literal": lambda text: _AT_NAME.sub("@\u2060", _MARKDOWN.sub(r"\\\g<0>", text)),
    }
    template = templates.get_template(f"{form}.jinja")
    active = [template.render(digest=digest).strip() for digest in digests if digest.conversations]
    return "\n\n\n".join(active) or "No conversations in this period."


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
    return place_of(digest.channel) | {
        "id": conversation.key,
        "title": conversation.title,
        "status": conversation.status,
        "question": conversation.question.message.id,
        "answer": conversation.answer.message.id if conversation.answer else None,
        "people": conversation.people,
        "messages": [message.id for message in conversation.messages],
    }
