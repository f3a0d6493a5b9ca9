"""Commands that run the whole pipeline."""

import asyncio
import signal
from contextlib import suppress

import click

from bot.cli.options import config_option, model_option, settings


@click.command()
@model_option
@config_option
def demo() -> None:
    """Show the whole pipeline on an invented sample chat. Needs no account."""
    from bot.demo import demo

    click.echo(asyncio.run(demo(settings().model)))


@click.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(["ingest", "label", "schedule"], case_sensitive=False),
    multiple=True,
    help="Do only this part of the work. Can be repeated.",
)
@model_option
@config_option
def run(roles: tuple[str, ...]) -> None:
    """Run the bot: store messages, label them, answer /threads and post digests."""
    from bot.logs import log_as_json
    from bot.service import serve

    chosen = settings()
    chosen = chosen.model_copy(update={"roles": list(dict.fromkeys(roles or chosen.roles))})
    if chosen.log_format == "json":
        log_as_json()

    async def until_stopped() -> None:
        bot = asyncio.create_task(serve(chosen))
        with suppress(NotImplementedError):  # Windows has no such handlers.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, bot.cancel)
        with suppress(asyncio.CancelledError):
            await bot

    asyncio.run(until_stopped())
