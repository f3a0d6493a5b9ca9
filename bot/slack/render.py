"""Digests and replies as messages."""

import json
from collections.abc import Iterable
from datetime import date, datetime

from bot.commands.replies import Listing, Reply, Untangled
from bot.conversations.conversation import Conversation
from bot.digest.content import ONE_SCREEN, Digest
from bot.slack import blocks
from bot.slack.actions import BROWSE, SHOW, Action
from bot.slack.blocks import Block
from bot.slack.markup import escape
from bot.wording import facts_of

# Slack has an undocumented limit on a whole message; refusals are reported from about 11,000.
_MAX_CHARACTERS = 9500
_MOST_QUOTES = 2


def digest(whole: Digest, day: date, command: str) -> Block:
    title = whole.title(day)

    def layout(cut: Digest) -> list[Block]:
        laid_out = [blocks.header(title), *blocks.notes(cut.summary)]
        for heading, conversations in cut.sections:
            items = (
                blocks.item(each, cut.facts(each), cut.written.get(each), _MOST_QUOTES)
                for each in conversations
            )
            laid_out += [blocks.section(f"*{heading}*"), *map(blocks.section, items)]
        return laid_out + blocks.notes(*cut.notes, f"`{command}` shows more.")

    layouts = (layout(whole.cut_to(count)) for count in range(ONE_SCREEN, -1, -1))
    return {"text": f"{title}. {whole.summary}", "blocks": _first_that_fits(layouts)}


def reply(answer: Reply, here: str, now: datetime) -> Block:
    """Only its reader sees it. `here` is the channel that they asked in."""
    if isinstance(answer, Untangled):
        conversation = answer.conversation
        listed = listed_item(conversation, now, channel=False, quotes=1)
        content = {"text": "The conversation", "blocks": [*blocks.notes(answer.note), listed]}
    elif isinstance(answer, Listing):
        layouts = (_listing(answer, here, now, quotes) for quotes in (1, 0, None))
        content = {"text": escape(answer.heading), "blocks": _first_that_fits(layouts)}
    else:
        content = {"text": escape(answer.text)}
    return {"response_type": "ephemeral", **content}


def listed_item(
    conversation: Conversation,
    now: datetime,
    *,
    channel: bool,
    quotes: int | None,
    written: str | None = None,
) -> Block:
    """With `quotes` None, only its title."""
    facts = [] if quotes is None else facts_of(conversation, now, kind=True, channel=channel)
    show = Action(SHOW, conversation.channel.id, conversation.asked.message.id)
    text = blocks.item(conversation, facts, written if quotes else None, quotes or 0)
    return blocks.section(text, blocks.button("Show", show))


def _listing(listing: Listing, here: str, now: datetime, quotes: int | None) -> list[Block]:
    items = [
        listed_item(
            each, now, channel=listing.several_channels, quotes=quotes, written=listing.written.get(each)
        )
        for each in listing.page.items
    ]
    return [
        blocks.section(f"*{escape(listing.heading)}*"),
        *items,
        *blocks.notes(str(listing.page), *listing.notes),
        *blocks.pager(listing.page, Action(BROWSE, here, listing.typed)),
    ]


def _first_that_fits(layouts: Iterable[list[Block]]) -> list[Block]:
    """Or else the last, which is the barest."""
    for layout in layouts:
        if len(json.dumps(layout, ensure_ascii=False).encode("utf-16-le")) // 2 <= _MAX_CHARACTERS:
            break
    return layout
