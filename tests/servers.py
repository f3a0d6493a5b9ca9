"""Real servers on loopback."""

import json
import os
import shutil
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psycopg
import pytest

from tests.helpers import free_port


class Postgres:
    def __init__(self):
        folders = [
            *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)),
            os.environ["PATH"],
        ]
        initdb = shutil.which("initdb", path=os.pathsep.join(folders))
        if not initdb:
            pytest.skip("PostgreSQL is not installed")
        self._programs, self._port = Path(initdb).parent, free_port()
        # It refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder = TemporaryDirectory()

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder.name, self._user)
        self._run(
            "initdb", "--username=unbraid", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *exception):
        self.crash()
        self._folder.cleanup()

    def start(self):
        options = f"-p {self._port} -h 127.0.0.1 -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        server, name = f"postgresql://unbraid@127.0.0.1:{self._port}", f"test_{uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder.name, check=True, stdout=subprocess.DEVNULL)


class Synapse:
    """With federation off."""

    def __init__(self):
        self._program = shutil.which("synapse_homeserver")
        if not self._program:
            pytest.skip("Synapse is not installed: synapse_homeserver is not on PATH")
        self._folder, port = TemporaryDirectory(), free_port()
        self.url = f"http://127.0.0.1:{port}"
        free = {"per_second": 1000, "burst_count": 1000}
        listener = {
            "port": port,
            "bind_addresses": ["127.0.0.1"],
            "type": "http",
            "resources": [{"names": ["client"]}],
        }
        self.settings = {
            "server_name": "localhost",
            "report_stats": False,
            "listeners": [listener],
            "database": {"name": "sqlite3", "args": {"database": "synapse.db"}},
            "signing_key_path": "signing.key",
            "media_store_path": "media",
            "macaroon_secret_key": "only for tests",
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "enable_registration": True,
            "enable_registration_without_verification": True,
            "bcrypt_rounds": 4,
            **dict.fromkeys(["rc_message", "rc_room_creation", "rc_registration"], free),
            "rc_login": dict.fromkeys(["address", "account", "failed_attempts"], free),
            "rc_joins": {"local": free},
            "rc_invites": dict.fromkeys(["per_room", "per_user", "per_issuer"], free),
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        self._folder.cleanup()

    def start(self, **changed):
        folder = Path(self._folder.name)
        (folder / "homeserver.yaml").write_text(json.dumps(self.settings | changed))
        with (folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "-c", "homeserver.yaml"], cwd=folder, stdout=log, stderr=log
            )
        while self._process.poll() is None:
            with suppress(OSError), urllib.request.urlopen(f"{self.url}/health"):
                return
            time.sleep(0.1)
        pytest.fail((folder / "log").read_text()[-2000:])

    def stop(self):
        self._process.kill()
        self._process.wait()
