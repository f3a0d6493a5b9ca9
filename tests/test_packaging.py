import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__", "*venv")
    python(
        "-m",
        "build",
        "--wheel",
        "--no-isolation",
        "-o",
        tmp_path,
        shutil.copytree(ROOT, "source", ignore=ignored),
    )
    with zipfile.ZipFile(next(tmp_path.glob("unbraid-*.whl"))) as wheel:
        wheel.extractall("site")
        packed = set(wheel.namelist())
    modules = {
        path.relative_to(ROOT).as_posix()
        for top in ("bot", "disentangle")
        for path in (ROOT / top).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    }
    assert modules <= packed
    script = "import bot.cli, bot.migrations; print(bot.migrations.__file__); bot.cli.main(['demo'])"
    shown = python("-c", script, PYTHONPATH=str(tmp_path / "site"))
    assert shown.startswith(str(tmp_path / "site"))
    assert "UNANSWERED QUESTIONS" in shown


@pytest.mark.parametrize(
    ("script", "absent"),
    [
        (
            "from disentangle import Disentangler; Disentangler.load(device='cpu')",
            ["bot", "sqlalchemy", "slack_sdk", "transformers", "disentangle.training"],
        ),
        ("import bot.cli; bot.cli.main(['export'], standalone_mode=False)", ["torch", "slack_sdk"]),
        ("import bot.cli; bot.cli.main(['--help'], standalone_mode=False)", ["torch", "numpy", "pydantic"]),
        ("import bot.cli; bot.cli.main(['manifest'], standalone_mode=False)", ["torch", "sqlalchemy"]),
        ("import bot.commands.desk, bot.digest.formats, bot.jobs", ["torch", "slack_sdk", "nio"]),
    ],
)
def test_each_layer_imports_only_what_it_needs(model, script, absent):
    loaded = python("-c", f"{script}; import sys; print(*sys.modules)").split()
    assert not set(absent) & set(loaded)


def test_onnx_runtime_telemetry_is_off_before_it_loads(monkeypatch, tmp_path):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = "import disentangle.encoder, os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    assert python("-c", script, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)).strip() == "1"
    assert not list(tmp_path.rglob("deviceid"))


def test_the_readme_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    assert len([line for line in example.splitlines() if line]) <= 5
    assert "Label(id=" in python("-c", example)
