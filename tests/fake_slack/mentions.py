"""Finds whatever in an outgoing message would notify someone."""

import re

LIVE = re.compile(r"<(?:@[^<>]+|!(?:here|channel|everyone|subteam\^)[^<>]*)>")
BARE = re.compile(r"(?<![a-z0-9])@(?:here|channel|everyone)(?![a-z0-9])", re.IGNORECASE)
RICH_TARGET = {"user": "user_id", "usergroup": "usergroup_id", "broadcast": "range"}


def pings(payload):
    """List the pings in a post or command reply; an empty list means it is silent."""
    found = LIVE.findall(payload.get("text") or "")
    if payload.get("link_names") not in (None, False, "0", "false"):
        found.append("link_names")
    if payload.get("parse") == "full":
        found.append("parse:full")
    for attachment in payload.get("attachments") or []:
        texts = [attachment.get(key) for key in ("pretext", "text", "fallback")]
        texts += [field.get("value") for field in attachment.get("fields", [])]
        found += LIVE.findall("\n".join(filter(None, texts)))
    return found + list(_in_blocks([payload.get("blocks"), payload.get("attachments")]))


def _in_blocks(node):
    if isinstance(node, list):
        for child in node:
            yield from _in_blocks(child)
    elif isinstance(node, dict):
        kind = node.get("type")
        if kind == "mrkdwn":
            yield from LIVE.findall(node["text"])
            if node.get("verbatim") is not True:
                yield from BARE.findall(LIVE.sub(" ", node["text"]))
        elif kind in RICH_TARGET:
            yield f"{kind}:{node.get(RICH_TARGET[kind])}"
        else:
            yield from _in_blocks(list(node.values()))
