"""Slack's export, and slackdump's imitation of it."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import NamedTuple, TypeVar

from bot.errors import UnbraidError
from bot.events import MENTION, ChannelKey, Event, GuessedKey, Posted, is_called, storable
from bot.files.bundles import Bundle
from bot.files.records import JsonArray, Skipped
from bot.slack.links import PLATFORM
from bot.slack.translate import Identity, Payload, display_name, translate
from bot.wording import counted, no_such_channel

log = logging.getLogger(__name__)

_PUBLIC_INDEX = "channels.json"
_INDEXES = (_PUBLIC_INDEX, "groups.json", "mpims.json", "dms.json")
_SAMPLED_FILES = 10
_SAMPLED_CHARACTERS = 100_000
_TEAM = re.compile(r'"team"\s*:\s*"(T[A-Z0-9]+)"')
_DAY = re.compile(r"\d{4}-\d\d-\d\d\.json", re.IGNORECASE)

_Result = TypeVar("_Result")


class _Folder(NamedTuple):
    id: str
    name: str
    public: bool


class _User(NamedTuple):
    id: str
    name: str
    team: str | None
    is_us: bool


class SlackExport:
    def __init__(self, bundle: Bundle, root: PurePosixPath, skipped: Skipped) -> None:
        self._bundle, self._root, self._skipped = bundle, root, skipped
        users = [user for name in ("org_users.json", "users.json") for user in self._listed(name, _user)]
        self._names = {user.id: user.name for user in users}
        teams = Counter(user.team for user in users if user.team).most_common(1)
        us = next((user.id for user in users if user.is_us), "")
        self._identity = Identity(teams[0][0] if teams else "", us, None, None)

    @classmethod
    def inside(cls, bundle: Bundle, skipped: Skipped) -> "SlackExport | None":
        found = {file.parent for file in bundle.files if file.name in _INDEXES}
        # An upload inside an export can have any name.
        roots = sorted(root for root in found if found.isdisjoint(root.parents))
        if len(roots) > 1:
            raise UnbraidError(
                f"{bundle.path} holds several exports. Name one, such as its folder {roots[0]}."
            )
        return cls(bundle, roots[0], skipped) if roots else None

    def events(self, wanted: Sequence[str]) -> Iterator[Event]:
        days = defaultdict(list)
        for file in self._bundle.files:
            if file.parent.parent == self._root != file.parent and _DAY.fullmatch(file.name):
                days[file.parent.name].append(file)
        listed = [folder for index in _INDEXES for folder in self._listed(index, partial(_folder, index))]
        known = {key: folder for folder in listed for key in (folder.id, folder.name)}
        # Nothing says that a folder which no index lists is public.
        folders = {name: known.get(name, _Folder(name, name, public=False)) for name in days}
        for asked in wanted:
            if not any(_is_wanted(folder, [asked]) for folder in folders.values()):
                raise UnbraidError(no_such_channel(asked, [folder.name for folder in folders.values()]))
        if not wanted and (private := sum(not folder.public for folder in folders.values())):
            log.info(
                "Left out %s that may be private. --channel NAME reads one.", counted(private, "channel")
            )
        if not self._identity.workspace:
            self._guess_workspace([files[-1] for files in days.values()][:_SAMPLED_FILES])
        for name, folder in folders.items():
            if _is_wanted(folder, wanted) if wanted else folder.public:
                for file in days[name]:
                    yield from self._read(file, partial(self._translated, folder))

    def _guess_workspace(self, files: list[PurePosixPath]) -> None:
        teams = Counter(team for file in files for team in _teams_in(self._bundle, file))
        self._identity = self._identity._replace(
            workspace=next((team for team, _ in teams.most_common(1)), "")
        )

    def _translated(self, folder: _Folder, record: Payload) -> list[Event]:
        if original := record.get("original_ts"):
            changed = record | {"subtype": None, "ts": original, "edited": {"ts": record["ts"]}}
            record = {"message": changed, "deleted_ts": original} | record
        event = translate(record | {"channel": folder.id, "channel_type": None}, self._identity)
        event = event and replace(event, channel=GuessedKey(*event.channel))
        if not isinstance(event, Posted):
            return [event] if event else []
        message, profile = event.message, record.get("user_profile")
        name = message.user_name or self._names.get(message.user)
        name = name or (display_name({"id": message.user, "profile": profile}) if profile else None)
        mentioned = tuple(
            (user, self._names[user]) for user in MENTION.findall(message.text) if user in self._names
        )
        return [
            replace(
                event, message=replace(message, user_name=name), channel_name=folder.name, mentioned=mentioned
            )
        ]

    def _listed(self, name: str, translate: Callable[[Payload], _Result]) -> Iterator[_Result]:
        if self._root / name in self._bundle.files:
            yield from self._read(self._root / name, lambda record: [translate(record)])

    def _read(self, file: PurePosixPath, translate: Callable[[Payload], list[_Result]]) -> Iterator[_Result]:
        with self._bundle.text(file) as text:
            yield from JsonArray(text, self._bundle.path / file, self._skipped).translated(translate)


def _teams_in(bundle: Bundle, file: PurePosixPath) -> list[str]:
    with bundle.text(file) as text:
        return _TEAM.findall(text.read(_SAMPLED_CHARACTERS))


def _user(record: Payload) -> _User:
    name = display_name(record)
    return _User(
        storable(record["id"]),
        name,
        record.get("team_id"),
        bool(record.get("is_bot")) and name.lower() == "unbraid",
    )


def _folder(index: str, record: Payload) -> _Folder:
    name = unicodedata.normalize("NFC", storable(record.get("name") or record["id"]))
    private = any(map(record.get, ("is_private", "is_im", "is_mpim")))
    return _Folder(storable(record["id"]), name, index == _PUBLIC_INDEX and not private)


def _is_wanted(folder: _Folder, wanted: Sequence[str]) -> bool:
    return any(is_called(ChannelKey(PLATFORM, "", folder.id), folder.name, each) for each in wanted)
