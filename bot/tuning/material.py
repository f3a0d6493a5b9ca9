"""Gathers one workspace's messages to tune on, from a file or the store."""

from collections import ChainMap
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from sqlalchemy import Connection

from bot.errors import UnbraidError
from bot.events import ChannelKey, stated_workspace
from bot.files.channels import Channels
from bot.store.corrections import corrected_keys
from bot.store.directory import Audience, among, channels_where, home_of
from bot.store.history import deleted_ids, everything
from bot.store.people import everyone_opted_out, may_keep
from disentangle.messages import Example
from disentangle.training.native import flattened

MOST_MESSAGES = 100_000
"""The newest, of the channels that have threads."""


class Material(NamedTuple):
    workspace: str | None
    channels: list[list[Example]]


def from_store(connection: Connection, workspace: str | None, wanted: Sequence[str]) -> Material:
    stored = channels_where(connection)
    if not stored:
        raise UnbraidError("The store is empty. Give a FILE, or import one first.")
    name = _chosen({each.key.workspace_name for each in stored}, workspace)
    opted_out, channels = everyone_opted_out(connection), list[list[Example]]()
    for channel in among([each for each in stored if each.key.workspace_name == name], wanted):
        if wanted or channel.audience != Audience.PRIVATE:
            messages = (event.message for event, _ in everything(connection, channel))
            usable = [each for each in messages if may_keep(opted_out, each.user, each.time)]
            channels.append(flattened(usable, corrected_keys(connection, channel)))
            if sum(map(len, channels)) > 2 * MOST_MESSAGES:
                channels = _newest(channels)
    return Material(name, _newest(channels))


def from_file(connection: Connection, found: Channels, workspace: str | None) -> Material:
    """An export can be older than the store, so it gets the erasures and corrections made since."""
    if stated := {name for key in found if (name := stated_workspace(key))}:
        workspace = _chosen(stated, workspace)
    guesses = (home_of(connection, key).workspace for key in found)
    workspace = workspace or next(filter(None, guesses), None)
    opted_out, stored = everyone_opted_out(connection), channels_where(connection)

    def examples(key: ChannelKey) -> list[Example]:
        twins = [each for each in stored if each.key.id == key.id and each.key.platform == key.platform]
        deleted = {gone for twin in twins for gone in deleted_ids(connection, twin)}
        forgotten = [twin.forgotten_at for twin in twins if twin.forgotten_at]
        usable = [
            each
            for each in (event.message for event in found[key])
            if may_keep(opted_out, each.user, each.time)
            and each.id not in deleted
            and all(each.time > time for time in forgotten)
        ]
        return flattened(usable, ChainMap(*(corrected_keys(connection, twin) for twin in twins)))

    return Material(
        workspace, _newest([examples(key) for key in found if stated_workspace(key) in (None, workspace)])
    )


def _chosen(names: set[str], asked: str | None) -> str:
    matching = [name for name in names if not asked or name.lower() == asked.strip().lower()]
    if len(matching) != 1:
        problem = f"There is no workspace {asked!r}" if asked else "A model is tuned for one workspace"
        raise UnbraidError(f"{problem}. Give --workspace one of these: {', '.join(sorted(names)[:20])}.")
    return matching[0]


def _newest(channels: list[list[Example]]) -> list[list[Example]]:
    channels = [each for each in channels if any(example.gold for example in each)]
    if sum(map(len, channels)) <= MOST_MESSAGES:
        return channels
    since = nlargest(MOST_MESSAGES, (example.message.time for each in channels for example in each))[-1]
    return [[example for example in each if example.message.time >= since] for each in channels]
