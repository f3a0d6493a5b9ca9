"""The checks Slack applies to a message and its Block Kit layout."""

import json

# Undocumented. Slack has refused as little as 11,341 characters, so hold the bot to a safe budget.
MAX_SERIALIZED = 10_000
TEXT = ("plain_text", "mrkdwn")
RICH_CONTAINERS = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
RICH_REQUIRED_FIELD = {
    "text": "text",
    "link": "url",
    "emoji": "name",
    "date": "timestamp",
    "channel": "channel_id",
    "user": "user_id",
    "usergroup": "usergroup_id",
    "broadcast": "range",
}


class Refusal(Exception):
    """An `{ok: false}` answer. Arguments: Slack's error code, then any explanation."""


def check_message(message):
    blocks = message.get("blocks")
    if not (message.get("text") or blocks or message.get("attachments")):
        raise Refusal("no_text")
    if blocks in (None, []):
        return
    for block in _objects(blocks, 50, "blocks"):
        _check_block(block)
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    _require(len(ids) == len(set(ids)), "block_id must be unique")
    size = len(json.dumps(blocks, ensure_ascii=False, separators=(",", ":")))
    if size > MAX_SERIALIZED:
        raise Refusal("msg_blocks_too_long", f"{size} characters serialized, limit {MAX_SERIALIZED}")


def check_view(view):
    _require(view.get("type") in ("modal", "home"), "a view is a modal or a home")
    if view["type"] == "modal":
        _text(view.get("title"), 24, "modal title", types=("plain_text",))
    for block in _objects(view.get("blocks"), 100, "blocks"):
        _check_block(block)


def _check_control(element):
    _string(element.get("action_id", "made up by Slack"), 255, "action_id")
    if element["type"] == "button":
        _text(element.get("text"), 75, "button text", types=("plain_text",))
        _string(element.get("value", "optional"), 2000, "button value")
    elif element["type"] == "static_select":
        _text(element.get("placeholder"), 150, "placeholder", types=("plain_text",))
        for option in _objects(element.get("options"), 100, "options"):
            _text(option.get("text"), 75, "option text", types=("plain_text",))
            _string(option.get("value"), 150, "option value")


def _check_block(block):
    if "block_id" in block:
        _string(block["block_id"], 255, "block_id")
    match block.get("type"):
        case "section":
            if "fields" in block:
                for field in _objects(block["fields"], 10, "section fields"):
                    _text(field, 2000, "section field")
            if "text" in block or "fields" not in block:
                _text(block.get("text"), 3000, "section text")
            if "accessory" in block:
                _check_control(block["accessory"])
        case "header":
            _text(block.get("text"), 150, "header text", types=("plain_text",))
        case "context":
            for element in _objects(block.get("elements"), 10, "context elements"):
                if element.get("type") != "image":
                    _text(element, 3000, "context text")
        case "actions":
            for element in _objects(block.get("elements"), 25, "actions elements"):
                _require(element.get("type") not in (None, *TEXT), "actions elements must be interactive")
                _check_control(element)
            ids = [element["action_id"] for element in block["elements"] if "action_id" in element]
            _require(len(ids) == len(set(ids)), "action_id must be unique in its block")
        case "rich_text":
            for part in _objects(block.get("elements"), MAX_SERIALIZED, "rich_text elements"):
                _check_rich(part, (*RICH_CONTAINERS, "rich_text_list"))
        case kind:
            _require(kind == "divider", f"unsupported block type {kind!r}")


def _check_rich(part, allowed):
    kind = part.get("type")
    _require(kind in allowed, f"{kind!r} is not one of {allowed}")
    if kind in RICH_REQUIRED_FIELD:
        _require(part.get(RICH_REQUIRED_FIELD[kind]), f"{kind} needs a non-empty {RICH_REQUIRED_FIELD[kind]}")
        return
    is_list = kind == "rich_text_list"
    _require(not is_list or part.get("style") in ("bullet", "ordered"), "rich_text_list needs a style")
    for child in _objects(part.get("elements"), MAX_SERIALIZED, f"{kind} elements"):
        _check_rich(child, ("rich_text_section",) if is_list else tuple(RICH_REQUIRED_FIELD))


def _text(value, limit, what, types=TEXT):
    _require(isinstance(value, dict) and value.get("type") in types, f"{what} must be {' or '.join(types)}")
    _string(value.get("text"), limit, what)
    foreign = "emoji" if value["type"] == "mrkdwn" else "verbatim"
    _require(foreign not in value, f"{value['type']} does not take {foreign}")


def _string(value, limit, what):
    _require(isinstance(value, str) and 1 <= len(value) <= limit, f"{what} must be 1 to {limit} characters")


def _objects(value, limit, what):
    _require(isinstance(value, list) and 1 <= len(value) <= limit, f"{what} must list 1 to {limit} items")
    _require(all(isinstance(item, dict) for item in value), f"{what} must be objects")
    return value


def _require(condition, why):
    if not condition:
        raise Refusal("invalid_blocks", why)
