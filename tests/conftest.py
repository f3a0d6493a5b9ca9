import os

import pytest
from click.testing import CliRunner

from bot import models
from bot.cli import main
from bot.demo import SAMPLE
from bot.files.sources import read_events
from bot.labelling.worker import Labeller
from bot.settings import ModelSettings
from bot.store.database import open_database
from disentangle import Disentangler
from tests.fake_slack import FakeSlack
from tests.helpers import free_port
from tests.servers import Postgres


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keeps tests away from the developer's own settings, database and workspace."""
    for name in list(os.environ):
        if name.startswith(("SLACK_", "MATRIX_", "UNBRAID_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UNBRAID_DATABASE_URL", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.setenv("SLACK_API_URL", f"http://127.0.0.1:{free_port()}/")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model():
    return Disentangler.load(device="cpu")


@pytest.fixture(scope="session")
def sample():
    return list(read_events(SAMPLE))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(request, isolated, monkeypatch):
    """SQLite, unless the test is marked `on_both`."""
    if getattr(request, "param", "sqlite") == "postgresql":
        monkeypatch.setenv("UNBRAID_DATABASE_URL", request.getfixturevalue("postgres").new_database())
    return os.environ["UNBRAID_DATABASE_URL"]


@pytest.fixture
def database(database_url, monkeypatch):
    monkeypatch.setenv("UNBRAID_PORT", str(free_port()))
    monkeypatch.setenv("UNBRAID_DIGEST_TIMEZONE", "UTC")
    with open_database(database_url) as opened:
        yield opened


@pytest.fixture
def loaded(model, monkeypatch):
    """Saves the bot loading the same model again."""
    load = Disentangler.load
    monkeypatch.setattr(
        Disentangler, "load", lambda folder, device: load(folder, device) if folder else model
    )


@pytest.fixture
def new_labeller(database, loaded):
    made = []
    yield lambda: made.append(Labeller(database, models.LazyModels(ModelSettings()))) or made[-1]
    for labeller in made:
        labeller.close()


@pytest.fixture
def encoded(model, loaded, monkeypatch):
    """Every text that the real encoder is given."""
    texts, encode = [], model.encoder.start
    monkeypatch.setattr(model.encoder, "start", lambda batch: texts.extend(batch) or encode(batch))
    return texts


@pytest.fixture
async def slack(monkeypatch):
    async with FakeSlack() as fake:
        monkeypatch.setenv("SLACK_API_URL", fake.api_url)
        monkeypatch.setenv("SLACK_BOT_TOKEN", fake.bot_token)
        yield fake


@pytest.fixture
def transport(request, slack, database, loaded, monkeypatch):
    """Socket Mode, unless the test is marked `over_both`. No digests are scheduled."""
    monkeypatch.setenv("UNBRAID_DIGEST_ENABLED", "false")
    slack.page_size = 5
    if getattr(request, "param", "socket") == "socket":
        monkeypatch.setenv("SLACK_APP_TOKEN", slack.app_token)
    else:
        monkeypatch.setenv("SLACK_SIGNING_SECRET", slack.signing_secret)
        slack.use_http(f"http://127.0.0.1:{os.environ['UNBRAID_PORT']}/slack/events")


@pytest.fixture
def room(slack):
    return slack.add_channel("help")


@pytest.fixture
def ada(slack):
    return slack.add_user("ada")


@pytest.fixture
def bo(slack):
    return slack.add_user("bo")


@pytest.fixture
def unbraid():
    def run(*arguments, succeeds=True):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result.stdout if succeeds else result.stderr

    return run
