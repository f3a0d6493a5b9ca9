"""Slack's text markup, in and out."""

import re
from xml.sax import saxutils

_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
# Typed out as text, it must not become a real mention once it is unescaped.
_TYPED_MENTION = re.compile(r"&lt;@(?=\S)")
_BROADCAST = re.compile(r"@(?=here|channel|everyone)", re.IGNORECASE)


def to_plain(text: str) -> str:
    """Resolves tokens and entities. People stay as `<@id>`, since names change."""
    return saxutils.unescape(_TOKEN.sub(_resolved, _TYPED_MENTION.sub("&lt;\u2060@", text)))


def escape(text: str) -> str:
    """Makes text unable to mention or link. A word joiner disarms @here even where Slack parses names."""
    return _BROADCAST.sub("@\u2060", saxutils.escape(text))


def _resolved(token: re.Match[str]) -> str:
    target, label = token.groups()
    match target[0]:
        case "@":
            return f"<{target}>"
        case "#":
            return f"#{label or target[1:]}"
        case "!":
            name = target[1:].partition("^")[0]
            return label if label and "^" in target else f"@{name}"
    address = target.removeprefix("mailto:")
    # Slack labels a link that was typed bare with the address itself, less its scheme.
    return address if not label else label if address.endswith(label) else f"{label} ({address})"
