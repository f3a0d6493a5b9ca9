"""Commands that train and score a model."""

from pathlib import Path

import click

from bot.cli.options import config_option, model_option, settings
from bot.errors import UnbraidError
from disentangle.parts import Part

_CORPUS = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("corpora", metavar="CORPUS...", type=_CORPUS, nargs=-1, required=True)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The model folder to write.",
)
@click.option("--steps", type=click.IntRange(10), help="Fewer are quicker and less accurate.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--without",
    type=click.Choice([part.value for part in Part]),
    multiple=True,
    help="Leave a part out, to measure its worth. Can be repeated.",
)
@click.option("--encoder", metavar="NAME", help="A sentence encoder on huggingface.co, or its folder.")
@click.option(
    "--layers", type=click.IntRange(1), help="How many of the encoder's layers to run. [default: all]"
)
@click.option(
    "--tokens", type=click.IntRange(8, 512), help="How much of a message the encoder reads. [default: 48]"
)
@config_option
def train(
    corpora: tuple[Path, ...],
    out: Path,
    steps: int | None,
    seed: int,
    without: tuple[str, ...],
    encoder: str | None,
    layers: int | None,
    tokens: int | None,
) -> None:
    """Train a model on labelled chat."""
    from bot.files.corpora import read_corpus
    from disentangle.config import EncoderConfig, ModelConfig
    from disentangle.pretrained import pinned
    from disentangle.training.corpus import Corpus
    from disentangle.training.loop import train
    from disentangle.training.recipe import Recipe

    device = settings().model.device
    read = [Corpus(str(path), read_corpus(path)) for path in corpora]
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnbraidError(f"Cannot create {out}: {error.strerror}.") from error
    text = EncoderConfig()
    if encoder or layers or tokens:
        text = pinned(encoder or text.name, layers, tokens or text.tokens)
    recipe = Recipe(ModelConfig(encoder=text, without=tuple(map(Part, without))), seed, steps or Recipe.steps)
    train(read, recipe, device).save(out)
    click.echo(f"Wrote the model to {out}.")


@click.command()
@click.argument("corpus", type=_CORPUS)
@click.option("--live", is_flag=True, help="Score live labels instead of settled ones.")
@model_option
@config_option
def evaluate(corpus: Path, live: bool) -> None:
    """Score a model on labelled chat."""
    from bot.files.corpora import read_corpus
    from bot.models import load_model
    from disentangle.evaluation import evaluate

    chosen, channels = settings().model, read_corpus(corpus)
    report = evaluate(load_model(chosen), channels, live=live)
    click.echo(
        f"{'measure':18} {'model':>5}  {'95% interval':>12}  silence rule ({report.silence_seconds} s)"
    )
    for name, score in report.model.items():
        rule = f"{report.silence_rule[name].value:5.1f}" if name in report.silence_rule else ""
        click.echo(f"{name:18} {score.value:5.1f}  {score.low:5.1f} –{score.high:5.1f}  {rule}".rstrip())
