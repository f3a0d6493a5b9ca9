import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, text

from bot.store import engines
from bot.store.schema import REVISION, migration_config
from tests.helpers import PIN, json_lines, on_both

pytestmark = on_both

THEN = datetime(2026, 3, 10, 9)  # noqa: DTZ001
REACTIONS = [{"name": "eyes", "users": ["U2", "U3"]}]
MESSAGE = {"id": 1, "channel_id": 1, "external_id": "1.5", "sent_at": THEN, "stored_at": THEN, "author": "U1"}
STORED_BY = {
    "0001": {
        "channels": {"id": 1, "platform": "slack", "workspace": "T1", "external_id": "C1", "name": "help"},
        "people": {"platform": "slack", "workspace": "T1", "external_id": "U1", "name": "ada"},
        "messages": MESSAGE
        | {"text": PIN, "system": False, "from_bot": False, "reactions": REACTIONS, "stage": 3},
        "deletions": {"channel_id": 1, "external_id": "0.5", "deleted_at": THEN},
        "vectors": {"message_id": 1, "encoder": "old", "vector": b"ab"},
        "conversations": {"id": 1, "channel_id": 1, "key": "abc"},
        "labels": {"message_id": 1, "conversation_id": 1, "intent": "OQ", "confidence": 0.5, "model": "old"},
        "corrections": {"message_id": 1, "conversation_id": 1, "author": "U1", "made_at": THEN},
        "digests": {
            "channel_id": 1,
            "day": THEN.date(),
            "covers_until": THEN,
            "claimed_at": THEN,
            "post_id": "2.5",
        },
    }
}
STORED_BY["0002"] = STORED_BY["0001"] | {
    "messages": MESSAGE | {"text": PIN, "system": False, "from_bot": False, "stage": 3},
    "reactions": {"channel_id": 1, "message": "1.5", "name": "eyes", "author": "U2"}
    | {"present": True, "changed_at": THEN},
    "opt_outs": {"platform": "slack", "workspace": "T1", "external_id": "U9"},
    "rulings": {"message_id": 1, "status": "solved", "author": "U1", "made_at": THEN},
}
REACTED = {"0001": REACTIONS, "0002": [{"name": "eyes", "users": ["U2"]}]}


def test_the_migrations_build_exactly_the_tables(database):
    with database.reading() as connection:
        command.check(migration_config(connection))
        assert ScriptDirectory.from_config(migration_config(connection)).get_current_head() == REVISION


@pytest.mark.parametrize("revision", STORED_BY)
def test_a_database_of_each_earlier_schema_upgrades_whole(database_url, unbraid, revision):
    engine, schema = engines.create(database_url), MetaData()
    with engine.begin() as connection:
        command.upgrade(migration_config(connection), revision)
        schema.reflect(connection)
        for table, row in STORED_BY[revision].items():
            connection.execute(schema.tables[table].insert().values(row))
    (line,) = json_lines(unbraid("export"))
    kept = {
        "text": PIN,
        "user_name": "ada",
        "channel_name": "help",
        "conversation": "abc",
        "reactions": REACTED[revision],
    }
    assert kept.items() <= line.items()
    with engine.connect() as connection:
        assert all(
            connection.scalar(text(f"SELECT count(*) FROM {table}")) == 1 for table in STORED_BY[revision]
        )
    engine.dispose()


def test_processes_that_start_together_migrate_once(database_url):
    export = [Path(sys.executable).with_name("unbraid"), "export"]
    processes = [subprocess.Popen(export, stderr=subprocess.PIPE) for _ in range(4)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [(b"", 0)] * 4


def test_a_database_from_a_newer_release_is_refused(database, unbraid):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "newer Unbraid" in unbraid("export", succeeds=False)
