"""People's names. They come from profiles, since a nickname in one room is no business of another."""

from bot.events import storable
from bot.matrix.client import Homeserver, MatrixError
from bot.matrix.links import PLATFORM
from bot.matrix.translate import WORKSPACE, short_name
from bot.store.database import Database
from bot.store.people import rename_person, unnamed_people

_BATCH = 100
_LONGEST = 255


async def name_people(database: Database, server: Homeserver) -> None:
    while users := await database.read(unnamed_people, PLATFORM, WORKSPACE, _BATCH):
        for user in users:
            try:
                name = (await server.profile(user)).get("displayname")
            except MatrixError as error:
                # Any other failure may be that of a server which is gone for good.
                if error.code in ("unreachable", "M_LIMIT_EXCEEDED"):
                    raise
                name = None
            name = storable(name[:_LONGEST]) if isinstance(name, str) and name.strip() else short_name(user)
            await database.write(rename_person, PLATFORM, WORKSPACE, user, name)
