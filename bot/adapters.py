"""What the running bot needs of a platform."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from aiohttp import web

from bot.commands.access import Gatekeeper
from bot.commands.desk import Desk
from bot.conversations.archive import Archive
from bot.digest.destination import Destination
from bot.errors import UnbraidError
from bot.intake import Intake
from bot.labelling.worker import Labeller
from bot.models import LazyModels, check_general, load_judge
from bot.settings import Settings
from bot.store.database import Database
from bot.wording import welcome


@dataclass(frozen=True)
class Core:
    """The parts that every platform shares."""

    settings: Settings
    database: Database
    models: LazyModels
    archive: Archive
    labeller: Labeller
    intake: Intake

    @classmethod
    def of(cls, settings: Settings, database: Database) -> "Core":
        check_general(settings.model)
        models = LazyModels(settings.model)
        labeller = Labeller(database, models)
        archive = Archive(load_judge(settings.model))
        return cls(settings, database, models, archive, labeller, Intake(database, labeller.wake))

    def desk(self, gatekeeper: Gatekeeper) -> Desk:
        return Desk(self.database, self.settings, self.archive, self.models, gatekeeper)

    def welcome(self, command: str) -> str:
        url = self.settings.summary.url
        return welcome(command, self.settings.retention_days, url.host if url else None)


class Adapter(Protocol):
    @property
    def destination(self) -> Destination: ...

    async def sign_in(self) -> None:
        """Raises what the operator must mend before the bot can start."""

    async def look_up_names(self) -> None:
        """Do now what a listening adapter does in the background."""

    def add_routes(self, server: web.Application) -> None:
        """Called before the server starts, and only if the adapter is to listen."""

    async def listen(self, ready: Callable[[], None]) -> None:
        """Take events until cancelled. An `UnbraidError` means that it cannot go on."""

    async def aclose(self) -> None: ...


def adapters_for(core: Core) -> list[Adapter]:
    """Imported late, since each platform's SDK is slow to load."""
    adapters: list[Adapter] = []
    if core.settings.slack.configured:
        from bot.slack.adapter import SlackAdapter

        adapters.append(SlackAdapter(core))
    if core.settings.matrix.configured:
        from bot.matrix.adapter import MatrixAdapter

        adapters.append(MatrixAdapter(core))
    if not adapters:
        raise UnbraidError(
            "No platform is set up. For Slack set SLACK_BOT_TOKEN and SLACK_APP_TOKEN; "
            "for Gitter or Matrix set MATRIX_HOMESERVER and MATRIX_ACCESS_TOKEN."
        )
    return adapters
