"""Digests and replies as notices, which notify nobody."""

import json
import re
from collections.abc import Iterable
from datetime import date, datetime
from html import escape
from typing import NamedTuple

from bot.commands.replies import Listing, Page, Reply, Untangled
from bot.conversations.conversation import Conversation, Quote
from bot.digest.content import ONE_SCREEN, Digest
from bot.matrix.translate import OURS, Payload
from bot.wording import GENERATED, corrected, facts_of

# A whole event may have 65,536, with its signatures.
_MAX_BYTES = 60_000
_SHORT_KEY = 6
_TYPED = re.compile(r"`([^`]+)`")


class _Text(NamedTuple):
    plain: str
    html: str


def digest(whole: Digest, day: date, command: str) -> Payload:
    def layout(cut: Digest) -> Payload:
        parts = [_tagged("h3", _literal(whole.title(day))), _paragraph(cut.summary)]
        for heading, conversations in cut.sections:
            items = (_item(each, cut.facts(each), cut.written.get(each), quotes=2) for each in conversations)
            parts += [_tagged("h4", _literal(heading)), _list(items)]
        return _notice([*parts, _paragraph(*cut.notes, f"`{command}` shows more.")], {"day": day.isoformat()})

    return next(filter(_fits, (layout(whole.cut_to(count)) for count in range(ONE_SCREEN, -1, -1))))


def notice(text: str) -> Payload:
    return _notice([_paragraph(text)], {})


def reply(answer: Reply, command: str, now: datetime) -> Payload:
    if isinstance(answer, Listing):
        items = [
            _item(each, _facts(each, now), answer.written.get(each), quotes=1) for each in answer.page.items
        ]
        more = _next_page(answer.page, f"{command} {answer.typed}")
        footer = _paragraph(*answer.notes, more, f"`{command} show ID` shows one untangled.")
        return _fitted(_tagged("h4", _literal(answer.heading)), items, footer)
    if not isinstance(answer, Untangled):
        return notice(answer.text)
    conversation = answer.conversation
    heading = _tagged("p", _item(conversation, _facts(conversation, now), None, quotes=0))
    if answer.note:
        return _notice([_paragraph(answer.note), heading], {})
    more = _next_page(answer.page, f"{command} show {conversation.key[:_SHORT_KEY]}")
    messages = [_quoted(quote, *answer.remarks_on(quote)) for quote in answer.page.items]
    return _fitted(heading, messages, _paragraph(more, corrected(conversation)))


def _facts(conversation: Conversation, now: datetime) -> list[str]:
    return [*facts_of(conversation, now, kind=True, channel=False), f"ID {conversation.key[:_SHORT_KEY]}"]


def _next_page(page: Page[Conversation] | Page[Quote], typed: str) -> str:
    more = page.number + 1 < page.count
    return str(page) + f" `{typed.strip()} page {page.number + 2}` goes on." * more


def _item(conversation: Conversation, facts: list[str], written: str | None, quotes: int) -> _Text:
    lines = [_tagged("b", _linked(conversation.question, conversation.title)), _literal(" · ".join(facts))]
    if written:
        lines.append(_joined([_tagged("i", _literal(f"{GENERATED}:")), _literal(written)], " ", " "))
    else:
        lines += map(_quoted, conversation.quotes[:quotes])
    return _joined(lines, "\n  ", "<br>")


def _quoted(quote: Quote, *remarks: str) -> _Text:
    said = _literal("".join(f" ({remark})" for remark in remarks) + f": {quote.text}")
    return _joined([_linked(quote, quote.speaker), said], "", "")


def _literal(text: str) -> _Text:
    # Clients draw @room as a mention even where it notifies nobody.
    text = text.replace("@room", "@\u2060room")
    return _Text(text, escape(text))


def _linked(quote: Quote, label: str) -> _Text:
    text = _literal(label)
    return _Text(text.plain, f'<a href="{escape(quote.link)}">{text.html}</a>') if quote.link else text


def _paragraph(*sentences: str) -> _Text:
    text = _literal(" ".join(filter(None, sentences)))
    return _Text(text.plain, "<p>" + _TYPED.sub(r"<code>\1</code>", text.html).replace("\n", "<br>") + "</p>")


def _tagged(tag: str, text: _Text) -> _Text:
    return _Text(text.plain, f"<{tag}>{text.html}</{tag}>")


def _list(items: Iterable[_Text]) -> _Text:
    return _tagged(
        "ul", _joined((_Text(f"• {item.plain}", f"<li>{item.html}</li>") for item in items), "\n", "")
    )


def _joined(parts: Iterable[_Text], in_plain: str, in_html: str) -> _Text:
    present = [part for part in parts if part.plain]
    return _Text(in_plain.join(part.plain for part in present), in_html.join(part.html for part in present))


def _fitted(heading: _Text, items: list[_Text], footer: _Text) -> Payload:
    def layout(count: int) -> Payload:
        cut = _paragraph(f"{len(items) - count} more did not fit." * (count < len(items)))
        return _notice([heading, _list(items[:count]), cut, footer], {})

    return next(filter(_fits, map(layout, range(len(items), -1, -1))))


def _fits(content: Payload) -> bool:
    return len(json.dumps(content, ensure_ascii=False).encode()) <= _MAX_BYTES


def _notice(parts: list[_Text], marker: Payload) -> Payload:
    whole = _joined(parts, "\n\n", "")
    return {
        "msgtype": "m.notice",
        "body": whole.plain,
        "format": "org.matrix.custom.html",
        "formatted_body": whole.html,
        "m.mentions": {},
        OURS: marker,
    }
