"""The pieces of Block Kit that posts and views are made of."""

from collections.abc import Iterable
from typing import Any

from bot.commands.replies import Page
from bot.conversations.conversation import Conversation, Quote
from bot.conversations.quoting import shortened
from bot.slack.actions import Action
from bot.slack.markup import escape
from bot.wording import GENERATED

Block = dict[str, Any]

DIVIDER = {"type": "divider"}
MAX_SECTION = 3000

_MAX_LABEL = 75


def section(text: str, accessory: Block | None = None) -> Block:
    return {"type": "section", "text": _mrkdwn(text)} | ({"accessory": accessory} if accessory else {})


def header(text: str) -> Block:
    return {"type": "header", "text": plain(text)}


def notes(*texts: str) -> list[Block]:
    """No block if there is nothing to say."""
    text = escape(" ".join(filter(None, texts)))
    return [{"type": "context", "elements": [_mrkdwn(text)]}] if text else []


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": shortened(text, _MAX_LABEL), "emoji": False}


def button(label: str, action: Action) -> Block:
    action_id = f"{action.verb}:{label}"
    return {"type": "button", "text": plain(label), "action_id": action_id, "value": action.packed()}


def menu(label: str, choices: Iterable[tuple[str, Action]]) -> Block | None:
    options = [{"text": plain(text), "value": action.packed()} for text, action in choices]
    select = {
        "type": "static_select",
        "action_id": f"menu:{label}",
        "placeholder": plain(label),
        "options": options,
    }
    return select if options else None


def row(*elements: Block | None) -> list[Block]:
    present = list(filter(None, elements))
    return [{"type": "actions", "elements": present}] if present else []


def pager(page: Page[Any], action: Action) -> list[Block]:
    return row(
        button("Previous", action._replace(page=page.number - 1)) if page.number else None,
        button("Next", action._replace(page=page.number + 1)) if page.number + 1 < page.count else None,
    )


def linked(quote: Quote, label: str) -> str:
    return f"<{quote.link}|{escape(label)}>" if quote.link else escape(label)


def item(conversation: Conversation, facts: list[str], written: str | None, quotes: int) -> str:
    """Its title and small print, then its written summary or else that many of its quotes."""
    lines = [f"*{linked(conversation.question, conversation.title)}*", escape(" · ".join(facts))]
    if written:
        lines.append(f"> _{GENERATED}:_ {escape(written)}")
    else:
        lines += [
            f"> {linked(quote, quote.speaker)}: {escape(quote.text)}"
            for quote in conversation.quotes[:quotes]
        ]
    while len("\n".join(lines)) > MAX_SECTION:
        lines.pop()
    return "\n".join(lines)


def _mrkdwn(text: str) -> Block:
    # Without `verbatim`, Slack turns a bare @here into a ping.
    return {"type": "mrkdwn", "text": text, "verbatim": True}
