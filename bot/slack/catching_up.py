"""Reads history, one page at a time, to find what the bot did not hear."""

import logging
from datetime import UTC, datetime, timedelta

from sqlalchemy import Connection

from bot.digest.composing import CARRIED_OVER
from bot.events import Deleted, Event, Posted, Reacted
from bot.intake import Intake
from bot.logs import log_failure
from bot.slack.client import SlackError, calling_slack
from bot.slack.directory import Directory
from bot.slack.installations import Installations
from bot.slack.links import PLATFORM
from bot.slack.translate import Identity, Payload, time_of, translate, ts_of
from bot.store import scans
from bot.store.database import Database
from bot.store.directory import (
    Channel,
    Standing,
    ask_for_notice,
    channels_of,
    channels_with_ids,
    ensure_channel,
)
from bot.store.ingest import store_events
from bot.store.scans import Gap, Purpose, Scan

log = logging.getLogger(__name__)

WELCOME = "welcome"

_PAGE = 200
# Events of the last moments before an outage may have been on their way.
_MARGIN = timedelta(minutes=1)


def plan_review(
    connection: Connection, workspace: str, history: timedelta, deaf_since: datetime | None
) -> None:
    """Plan to read the whole window again, beginning with any outage."""
    now = datetime.now(UTC)
    start = now - history
    outage = max(deaf_since - _MARGIN, start) if deaf_since else now
    lately = max(outage - CARRIED_OVER, start) if deaf_since else now
    for channel in channels_of(connection, PLATFORM, [workspace]):
        if channel.standing != Standing.JOINED:
            continue
        scans.plan(connection, channel, Purpose.LOST, Gap(deaf_since or start, start))
        scans.plan(connection, channel, Purpose.OUTAGE, Gap(outage, now))
        scans.plan(connection, channel, Purpose.AFTERMATH, Gap(lately, outage))
        scans.plan(connection, channel, Purpose.REVIEW, Gap(start, lately))
        for thread in scans.threads_since(connection, channel, start):
            scans.plan(connection, channel, Purpose.REVIEW, Gap(start, now), thread)


class Scanner:
    def __init__(
        self, database: Database, installations: Installations, directory: Directory, intake: Intake
    ) -> None:
        self._database, self._installations, self._intake = database, installations, intake
        self._directory = directory

    async def read_page(self, workspace: str, *, threads: bool) -> bool:
        """False if nothing waits. Threads and channels have a rate limit each, so they are read apart."""
        scan = await self._database.read(scans.next_scan, PLATFORM, workspace, threads=threads)
        identity = await self._installations.identity(workspace)
        if scan is None or identity is None:
            return False
        (channel,) = await self._database.read(channels_with_ids, [scan.channel_id])
        if channel.standing == Standing.LEFT or not await self._directory.may_read(channel.key):
            return await self._database.write(scans.narrow, scan, None)
        try:
            found, more = await self._fetch(channel, scan)
        except SlackError as error:
            if error.may_pass:
                raise
            log_failure(log, f"Could not catch up on {channel.key.id}", error)
            await self._database.write(scans.give_up, scan)
        else:
            await self._intake.note(await self._database.write(_store, channel, identity, scan, found, more))
        return True

    async def _fetch(self, channel: Channel, scan: Scan) -> tuple[list[Payload], bool]:
        """The first page that holds anything, in time order, and whether there is more."""
        client, cursor = await self._installations.client(channel.key.workspace), None
        span = {
            "channel": channel.key.id,
            "oldest": ts_of(scan.oldest),
            "latest": ts_of(scan.latest),
            "limit": _PAGE,
        }
        while True:
            try:
                with calling_slack("the channel's history"):
                    page = await (
                        client.conversations_replies(ts=scan.thread, cursor=cursor, **span)  # type: ignore[arg-type]
                        if scan.thread
                        else client.conversations_history(cursor=cursor, **span)  # type: ignore[arg-type]
                    )
            except SlackError as error:
                if error.code == "thread_not_found":
                    return [], False
                raise
            cursor = (page.get("response_metadata") or {}).get("next_cursor")
            inside = (each for each in page["messages"] if scan.oldest < time_of(each["ts"]) < scan.latest)
            found = sorted(
                (each for each in inside if each["ts"] != scan.thread), key=lambda each: time_of(each["ts"])
            )
            if found or not cursor:
                return found, bool(found and (cursor or page.get("has_more")))


def _store(
    connection: Connection, channel: Channel, identity: Identity, scan: Scan, found: list[Payload], more: bool
) -> list[Event]:
    covered, rest = Gap(scan.oldest, scan.latest), None
    if more and scan.thread:
        edge = time_of(found[-1]["ts"])
        covered, rest = Gap(scan.oldest, edge), Gap(edge, scan.latest)
    elif more:
        edge = time_of(found[0]["ts"])
        covered, rest = Gap(edge, scan.latest), Gap(scan.oldest, edge)
    if not scans.narrow(connection, scan, rest):
        return []
    channel, present = ensure_channel(connection, channel.key), {each["ts"] for each in found}
    events: list[Event] = [
        *(event for each in found if (event := translate(each | {"channel": channel.key.id}, identity))),
        *(
            Deleted(channel.key, each)
            for each in scans.stored_before(connection, scan, covered)
            if each not in present
        ),
    ]
    posted = [event for event in events if isinstance(event, Posted)]
    events += [
        Reacted(channel.key, e.message.id, reaction, scan.planned_at)
        for e in posted
        for reaction in e.reactions
    ]
    store_events(connection, events)
    scans.drop_unlisted_reactions(
        connection, scan, [each["ts"] for each in found if _lists_every_reaction(each)]
    )
    if not scan.thread:
        _plan_threads(connection, channel, scan, [each for each in found if each.get("reply_count")])
    if any(each.get("subtype") in ("channel_join", "group_join") and identity.wrote(each) for each in found):
        ask_for_notice(connection, channel.key, WELCOME)
    return events


def _lists_every_reaction(message: Payload) -> bool:
    return all(each.get("count", 0) <= len(each.get("users", ())) for each in message.get("reactions") or ())


def _plan_threads(connection: Connection, channel: Channel, scan: Scan, parents: list[Payload]) -> None:
    stored, now = (
        scans.stored_replies(connection, channel, [each["ts"] for each in parents]),
        datetime.now(UTC),
    )
    for parent in parents:
        thread, start = parent["ts"], time_of(parent["ts"])
        number, latest = stored.get(thread, (0, start))
        newer = "latest_reply" not in parent or time_of(parent["latest_reply"]) > latest
        missed = newer and scan.purpose != Purpose.HISTORY
        if missed:
            scans.plan(connection, channel, Purpose.OUTAGE, Gap(latest, now), thread)
        if (number or not missed) and (newer or number != parent["reply_count"]):
            scans.plan(connection, channel, Purpose.HISTORY, Gap(start, now), thread)
