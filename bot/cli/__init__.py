"""The `unbraid` command. Commands import what they need when they run, so that it starts quickly."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Any

import click

from bot.cli import digest, label, model, run, setup, store
from bot.cli.options import config_option
from bot.errors import UnbraidError
from disentangle import ModelError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (UnbraidError, ModelError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    commands=[
        run.demo,
        run.run,
        label.label,
        digest.digest,
        store.import_,
        store.export,
        store.forget,
        store.backup,
        setup.manifest,
        setup.doctor,
        model.train,
        model.adapt,
        model.evaluate,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="unbraid")
@config_option
def main() -> None:
    """Untangles busy chat into conversations, and lists the questions that nobody answered."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    # By default the collector takes a fifth of a start, and walks everything once more at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # PyTorch's idle threads spin by default, which makes labelling crawl once anything else needs a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Below warnings, the chat SDKs log whole payloads.
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in ("bot", "disentangle"):
        logging.getLogger(package).setLevel(logging.INFO)
