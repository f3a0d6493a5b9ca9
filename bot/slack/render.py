"""Digests and `/threads` replies as Block Kit."""

import json
from collections.abc import Callable
from datetime import date, datetime
from typing import Any
from urllib.parse import quote

from bot.commands import Listing
from bot.conversations.conversation import Conversation, Quote
from bot.digest.content import Digest
from bot.events import ChannelKey
from bot.slack.markup import escape
from bot.wording import ago, counted, kind_of

Block = dict[str, Any]

MAX_DIGEST_ITEMS = 16
MAX_LISTED = 12

# Slack has an undocumented limit on a whole message; refusals are reported from about 11,000.
_MAX_CHARACTERS = 9500
_MAX_SECTION = 3000


def private(text: str) -> Block:
    return {"response_type": "ephemeral", "text": text}


class Renderer:
    def __init__(self, workspace_url: str, channel: ChannelKey, now: datetime) -> None:
        self._archive = f"{workspace_url.rstrip('/')}/archives/{channel.id}"
        self._channel, self._now = channel, now

    def digest(self, digest: Digest, day: date) -> Block:
        title = f"Digest for {day:%A} {day.day} {day:%B}"

        def blocks(count: int) -> list[Block]:
            cut = digest.cut_to(count)
            laid_out = [{"type": "header", "text": {"type": "plain_text", "text": title}}, _note(cut.summary)]
            for heading, conversations in cut.sections:
                laid_out += [
                    _section(f"*{heading}*"),
                    *(_section(self._digest_item(c)) for c in conversations),
                ]
            return laid_out + [_note(cut.left_out)] * bool(cut.left_out)

        return {"text": f"{title}. {digest.summary}", "blocks": _fitted(blocks, MAX_DIGEST_ITEMS)}

    def listing(self, listing: Listing) -> Block:
        waiting = f"Still sorting {counted(listing.unlabelled, 'message')}." * bool(listing.unlabelled)
        if not listing.conversations:
            return private(waiting or "There are no conversations here yet.")

        def blocks(count: int) -> list[Block]:
            shown, older = listing.conversations[:count], listing.conversations[count:]
            footer = f"{counted(len(older), 'older conversation')} not shown. " * bool(older) + waiting
            items = [_section(self._listed(conversation)) for conversation in shown]
            return [_section("*Recent conversations*"), *items] + [_note(footer.strip())] * bool(footer)

        return private("Recent conversations") | {"blocks": _fitted(blocks, MAX_LISTED)}

    def _digest_item(self, conversation: Conversation) -> str:
        item = self._item(conversation, ago(self._now - conversation.question.message.time))
        if answer := conversation.answer:
            item += f"\n> {self._link(answer, answer.speaker)}: {escape(answer.text)}"
        return item

    def _listed(self, conversation: Conversation) -> str:
        return self._item(conversation, ago(self._now - conversation.last_active), kind_of(conversation))

    def _item(self, conversation: Conversation, when: str, *first: str) -> str:
        facts = [*first, escape(conversation.who), counted(len(conversation.messages), "message"), when]
        return f"{self._link(conversation.question, conversation.title)}\n{' · '.join(facts)}"

    def _link(self, quoted: Quote, label: str) -> str:
        message = quoted.message
        url = f"{self._archive}/p{quote(message.id.replace('.', ''))}"
        if message.thread and message.replies_in_thread:
            url += f"?thread_ts={quote(message.thread)}&cid={self._channel.id}"
        return f"<{url}|{escape(label)}>"


def _fitted(blocks: Callable[[int], list[Block]], most: int) -> list[Block]:
    """The layout with the most items that Slack will take."""
    layouts = (blocks(count) for count in range(most, -1, -1))
    return next(layout for layout in layouts if _fits(layout))


def _fits(blocks: list[Block]) -> bool:
    sections = (block["text"]["text"] for block in blocks if block["type"] == "section")
    size = len(json.dumps(blocks, ensure_ascii=False).encode("utf-16-le")) // 2
    return size <= _MAX_CHARACTERS and all(len(text) <= _MAX_SECTION for text in sections)


def _section(text: str) -> Block:
    return {"type": "section", "text": _mrkdwn(text)}


def _note(text: str) -> Block:
    return {"type": "context", "elements": [_mrkdwn(text)]}


def _mrkdwn(text: str) -> Block:
    # Without `verbatim`, Slack turns a bare @here into a ping.
    return {"type": "mrkdwn", "text": text, "verbatim": True}
