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
@config_option
def run() -> None:
    """Run the bot: store messages, label them, answer /threads and post digests."""
    from bot.service import serve

    async def until_stopped() -> None:
        bot = asyncio.create_task(serve(settings()))
        with suppress(NotImplementedError):  # Windows has no such handlers.
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, bot.cancel)
        with suppress(asyncio.CancelledError):
            await bot

    asyncio.run(until_stopped())
