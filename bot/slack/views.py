"""The window that shows one conversation, and the App Home."""

from datetime import datetime

from bot.commands.replies import Home, Notice, Reply, Untangled
from bot.commands.requests import Fix
from bot.conversations.conversation import Quote
from bot.slack import blocks
from bot.slack.actions import SHOW, Action
from bot.slack.blocks import Block
from bot.slack.markup import escape
from bot.slack.render import listed_item
from bot.wording import corrected, facts_of
from disentangle import Status

_RULINGS = {
    Status.SOLVED: ("Mark solved", Fix.SOLVED),
    Status.NONE: ("Not a question", Fix.NOT_A_QUESTION),
    Status.OPEN: ("Still unanswered", Fix.REOPEN),
}


def modal(answer: Reply, now: datetime) -> Block:
    assert isinstance(answer, Notice | Untangled)
    content = [blocks.section(escape(answer.text))] if isinstance(answer, Notice) else _untangled(answer, now)
    return {
        "type": "modal",
        "title": blocks.plain("Conversation"),
        "close": blocks.plain("Close"),
        "blocks": content,
    }


def home(content: Home, now: datetime) -> Block:
    questions = [listed_item(each, now, channel=True, quotes=0) for each in content.open_questions]
    channels = [blocks.section(f"*#{escape(name)}*\n{escape(line)}") for name, line in content.channels]
    return {
        "type": "home",
        "blocks": [
            blocks.header("Your unanswered questions"),
            *(questions or [blocks.section("None in the last two weeks.")]),
            blocks.header("Your channels"),
            *(channels or [blocks.section("We share none yet. Type `/invite @Unbraid` in one.")]),
            *blocks.notes(content.note),
        ],
    }


def _untangled(view: Untangled, now: datetime) -> list[Block]:
    conversation = view.conversation
    show = Action(SHOW, conversation.channel.id, conversation.asked.message.id)
    facts = facts_of(conversation, now, kind=True, channel=True)
    rulings = [
        blocks.button(label, show._replace(verb=fix))
        for status, (label, fix) in _RULINGS.items()
        if view.may_correct and status is not conversation.status
    ]
    merges = (
        (each.title, show._replace(verb=Fix.MERGE, target=each.asked.message.id)) for each in view.neighbours
    )
    return [
        *blocks.notes(view.note),
        blocks.section(blocks.item(conversation, facts, None, 0)),
        *blocks.row(*rulings, blocks.menu("Merge with…", merges)),
        blocks.DIVIDER,
        *(_message(view, quote) for quote in view.page.items),
        *blocks.notes(str(view.page), corrected(conversation)),
        *blocks.pager(view.page, show),
    ]


def _message(view: Untangled, quote: Quote) -> Block:
    conversation, message = view.conversation, quote.message
    move = Action(Fix.MOVE, conversation.channel.id, message.id)
    choices = [
        (f"Move to: {each.title}", move._replace(target=each.asked.message.id)) for each in view.neighbours
    ]
    if view.may_correct and message is not conversation.messages[0]:
        choices.insert(0, ("Split off from here", move._replace(verb=Fix.SPLIT)))
    # Slack shows the time in the reader's own zone.
    seconds = int(message.time.timestamp())
    time = f"<!date^{seconds}^{{date_short_pretty}} {{time}}|{message.time:%d %b %H:%M} UTC>"
    heading = " · ".join([f"*{blocks.linked(quote, quote.speaker)}*", time, *view.remarks_on(quote)])
    return blocks.section(f"{heading}\n{escape(quote.text)}", blocks.menu("Move…", choices))
