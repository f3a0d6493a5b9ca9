import os

import pytest
from click.testing import CliRunner

from bot import models
from bot.cli import main
from bot.demo import SAMPLE
from bot.files.chat_lines import read_events
from bot.labeller import Labeller
from bot.store.database import open_database
from disentangle import Disentangler
from tests.fake_slack import FakeSlack


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Keeps tests away from the developer's own settings, database and workspace."""
    for name in list(os.environ):
        if name.startswith(("SLACK_", "UNBRAID_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("UNBRAID_DATABASE_URL", f"sqlite:///{tmp_path}/store.db")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def model():
    return Disentangler.load(device="cpu")


@pytest.fixture(scope="session")
def sample():
    return list(read_events(SAMPLE))


@pytest.fixture
async def database():
    async with open_database(os.environ["UNBRAID_DATABASE_URL"]) as opened:
        yield opened


@pytest.fixture
def new_labeller(database, model):
    async def loaded():
        return model

    return lambda: Labeller(database, loaded)


@pytest.fixture
def encoded(model, monkeypatch):
    """Every text that the real encoder is given."""
    texts, encode = [], model.encoder.encode
    monkeypatch.setattr(model.encoder, "encode", lambda batch: texts.extend(batch) or encode(batch))
    monkeypatch.setattr(models, "load_model", lambda settings: model)
    return texts


@pytest.fixture
async def slack(monkeypatch):
    async with FakeSlack() as fake:
        monkeypatch.setenv("SLACK_API_URL", fake.api_url)
        monkeypatch.setenv("SLACK_BOT_TOKEN", fake.bot_token)
        yield fake


@pytest.fixture
def unbraid():
    def run(*arguments, succeeds=True):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result.stdout if succeeds else result.stderr

    return run
