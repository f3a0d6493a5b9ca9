"""Slack's permalinks."""

from urllib.parse import quote, urlencode

from bot.events import Posted

PLATFORM = "slack"


def link_to(event: Posted) -> str | None:
    if not (event.workspace_url or event.channel.workspace):
        return None
    # Without the workspace's own address, slack.com forwards a member who is signed in.
    base, message, channel = event.workspace_url or "https://slack.com", event.message, event.channel.id
    url = f"{base.rstrip('/')}/archives/{quote(channel, '')}/p{quote(message.id.replace('.', ''), '')}"
    return (
        f"{url}?{urlencode({'thread_ts': message.thread, 'cid': channel})}"
        if message.replies_in_thread
        else url
    )
