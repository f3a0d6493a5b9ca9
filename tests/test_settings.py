import os
import re
import subprocess
import sys
import tomllib
from datetime import time
from pathlib import Path

import pytest
from pydantic_settings import BaseSettings

from bot.settings import Settings, load_settings

EXAMPLE = Path(__file__).parents[1] / "config.example.toml"


def test_the_example_documents_every_setting_and_its_variable():
    text = EXAMPLE.read_text()
    written = tomllib.loads(re.sub(r"^#(\w+ = )", r"\1", text, flags=re.MULTILINE))

    def check(section, given):
        assert set(given) == set(section.model_fields)
        for name, field in section.model_fields.items():
            if isinstance(field.annotation, type(BaseSettings)):
                check(field.annotation, given[name])
            else:
                assert section.model_config["env_prefix"] + name.upper() in text

    check(Settings, written)
    Settings(**written)
    assert load_settings(EXAMPLE) == load_settings()


def test_the_environment_beats_the_file(monkeypatch):
    Path("config.toml").write_text('port = 1\n[slack]\nbot_token = "file"\napp_token = "kept"\n')
    monkeypatch.setenv("SLACK_BOT_TOKEN", "environment")
    monkeypatch.setenv("SLACK_APP_TOKEN", "")
    monkeypatch.setenv("UNBRAID_PORT", "2")
    settings = load_settings()
    tokens = settings.slack.bot_token.get_secret_value(), settings.slack.app_token.get_secret_value()
    assert (settings.port, *tokens) == (2, "environment", "kept")
    assert "kept" not in repr(settings)


@pytest.mark.parametrize("written", ['"09:05"', '" 9:05"', "09:05:00"])
def test_a_file_as_windows_saves_it_and_people_type_it(written):
    text = f'\ufeff[digest]\r\ntime = {written}\r\ntimezone = "europe/berlin"\r\n'
    Path("config.toml").write_bytes(text.encode())
    digest = load_settings().digest
    assert (digest.time, digest.timezone.key) == (time(9, 5), "Europe/Berlin")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[digest]\ntimezon = 'UTC'", "unknown setting digest.timezon. Did you mean digest.timezone?"),
        ("bot_token = 'xoxb-secret'", "unknown setting bot_token. Did you mean slack.bot_token?"),
        ("[slak]\nbot_token = 'xoxb-secret'", "unknown setting slak. Did you mean slack?"),
        (
            "[digest]\ntimezone = 'Europe/Berlim'",
            "digest.timezone (UNBRAID_DIGEST_TIMEZONE): 'Europe/Berlim'",
        ),
        ("[digest]\ntime = 9", "digest.time"),
        ("port = 70000", "port (UNBRAID_PORT)"),
        ("slack = 'xoxb-secret'", "slack"),
        ("[slack]\nbot_token = xoxb-secret", "line 2"),
        ("", "SLACK_BOT_TOKEN"),
        ("[slack]\nbot_token = 'xoxb-secret'", "SLACK_APP_TOKEN"),
    ],
)
def test_a_mistake_gives_one_line_that_names_it(unbraid, content, expected):
    Path("mine.toml").write_text(content)
    error = unbraid("run", "--config", "mine.toml", succeeds=False)
    assert expected in error
    assert len(error.splitlines()) == 1
    assert "xoxb-secret" not in error


@pytest.mark.parametrize(
    ("variable", "expected"), [("TZ", "UNBRAID_DIGEST_TIMEZONE"), ("UNBRAID_MODEL", "UNBRAID_MODEL_FOLDER")]
)
def test_a_mistake_in_the_environment_gives_one_line_too(variable, expected):
    command = [Path(sys.executable).with_name("unbraid"), "export"]
    result = subprocess.run(
        command, env=os.environ | {variable: "Europe/Berln"}, capture_output=True, text=True
    )
    (line,) = result.stderr.splitlines()
    assert expected in line


def test_a_named_file_must_exist(unbraid):
    assert "Cannot read absent.toml" in unbraid("--config", "absent.toml", "export", succeeds=False)
