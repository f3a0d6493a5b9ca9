"""Matrix's permalinks."""

from urllib.parse import quote

from bot.events import Posted

PLATFORM = "matrix"


def link_to(event: Posted) -> str:
    # Newer room ids name no server, but the sender's is known to be in the room.
    server = event.message.user.partition(":")[2]
    room, message = quote(event.channel.id, ""), quote(event.message.id, "")
    return f"https://matrix.to/#/{room}/{message}" + f"?via={quote(server, '')}" * bool(server)
