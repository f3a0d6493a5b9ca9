"""Gathers one workspace's messages to tune on, from a file or the store."""

from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import NamedTuple

from sqlalchemy import Connection

from bot.errors import UnbraidError
from bot.events import FILE_PLATFORM, ChannelKey, GuessedKey
from bot.files.channels import Channels
from bot.store.corrections import corrected_keys
from bot.store.directory import among, channels_where
from bot.store.history import deleted_ids, everything
from bot.store.people import everyone_opted_out, may_keep
from disentangle.messages import Example, Message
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
        messages = (event.message for event, _ in everything(connection, channel))
        usable = [each for each in messages if may_keep(opted_out, each.user, each.time)]
        channels = _newest([*channels, flattened(usable, corrected_keys(connection, channel))])
    return Material(name, channels)


def from_file(connection: Connection, found: Channels, workspace: str | None) -> Material:
    """An export can be older than the store, so what that has erased since is left out too."""
    if stated := {name for key in found if (name := stated_workspace(key))}:
        workspace = _chosen(stated, workspace)
    opted_out, stored = everyone_opted_out(connection), channels_where(connection)

    def usable(key: ChannelKey, messages: Iterable[Message]) -> list[Message]:
        twins = [each for each in stored if each.key.id == key.id and each.key.platform == key.platform]
        deleted = {gone for twin in twins for gone in deleted_ids(connection, twin)}
        forgotten = [twin.forgotten_at for twin in twins if twin.forgotten_at]
        return [
            each
            for each in messages
            if may_keep(opted_out, each.user, each.time)
            and each.id not in deleted
            and all(each.time > time for time in forgotten)
        ]

    ours = (key for key in found if stated_workspace(key) in (None, workspace))
    return Material(
        workspace, _newest([flattened(usable(key, (e.message for e in found[key]))) for key in ours])
    )


def stated_workspace(key: ChannelKey) -> str | None:
    return None if isinstance(key, GuessedKey) or key.workspace_name == FILE_PLATFORM else key.workspace_name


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
