"""Commands that help to set the bot up."""

import asyncio
import json

import click

from bot.cli.options import config_option, model_option, settings
from bot.errors import UnbraidError
from bot.wording import counted


@click.command()
@click.option(
    "--url", "--http", metavar="URL", help="The bot's public address, for HTTP in place of Socket Mode."
)
@click.option(
    "--rotate-tokens", is_flag=True, help='For "Add to Slack" only. Slack cannot switch it off again.'
)
@config_option
def manifest(url: str | None, rotate_tokens: bool) -> None:
    """Print the Slack app's manifest, and a link that creates the app."""
    from bot.slack import manifest

    slack = settings().slack
    if not url and slack.public_url and not slack.app_token:
        url = str(slack.public_url)
    if url and not url.startswith("https://"):
        raise UnbraidError("Slack only calls an address that starts with https://.")
    app = manifest.manifest(
        slack, url and url.rstrip("/").removesuffix(manifest.EVENTS_PATH), rotate_tokens=rotate_tokens
    )
    click.echo(json.dumps(app, indent=2))
    click.echo(f"\nOpen this link to create the app:\n{manifest.creation_link(app)}", err=True)


@click.command()
@model_option
@config_option
def doctor() -> None:
    """Check the whole set-up, and say how to mend what is wrong."""
    from bot.doctor import Finding, Level, examine

    failures = []

    def tell(part: str, finding: Finding) -> None:
        colour = {Level.OK: "green", Level.WARNING: "yellow", Level.FAIL: "red"}[finding.level]
        click.echo(f"{click.style(f'{finding.level:4}', colour)}  {part}: {finding.text}")
        failures.extend([finding] * (finding.level is Level.FAIL))

    asyncio.run(examine(settings(), tell))
    if failures:
        raise UnbraidError(f"{counted(len(failures), 'check')} failed.")
