"""Works out whom or what an operator means to erase."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection

from bot.errors import UnbraidError
from bot.events import ChannelKey
from bot.store import erasure
from bot.store.directory import channels_where
from bot.store.people import people_called
from bot.store.workspaces import all_workspaces


class Subject(NamedTuple):
    description: str
    erase: Callable[[Connection], int]


def find_subject(
    connection: Connection, person: str | None, channel: str | None, workspace: str | None
) -> Subject:
    """It never guesses between two."""
    channels = channels_where(connection)
    places = {each.key[:2] for each in channels} | set(all_workspaces(connection))
    named = {place: ChannelKey(*place, "").workspace_name for place in sorted(places)}
    named = {
        place: name for place, name in named.items() if not workspace or name.lower() == workspace.lower()
    }
    if person:
        found = [
            Subject(
                f"the person {user} in {name}",
                partial(erasure.forget_person, platform=p, workspace=w, user=user),
            )
            for (p, w), name in named.items()
            for user in people_called(connection, p, w, person)
        ]
    elif channel:
        found = [
            Subject(
                f"the channel {each.key.id} in {named[each.key[:2]]}",
                partial(erasure.forget_channel, channel=each),
            )
            for each in channels
            if each.key[:2] in named and each.is_called(channel)
        ]
    else:
        found = [
            Subject(f"the workspace {name}", partial(erasure.forget_workspace, platform=p, workspace=w))
            for (p, w), name in named.items()
        ]
    asked = person or channel or workspace
    if not found:
        raise UnbraidError(f"The store has nothing called {asked!r}. Nothing was erased.")
    if len(found) > 1:
        choices = " or ".join(each.description for each in found[:5])
        raise UnbraidError(f"{asked!r} could be {choices}. Give its id, and --workspace. Nothing was erased.")
    return found[0]
