"""Commands that train and score a model."""

from pathlib import Path

import click

from bot.cli.options import FILE, channel_option, config_option, model_option, settings
from disentangle.recipes import OURS, PARTS, check_parts, load_paper, train_into

_workspace_option = click.option(
    "--workspace", metavar="ID", help="Whose messages to use. Needed only if there are several."
)
_out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    required=True,
    help="The model folder to write.",
)


@click.command()
@click.argument("corpora", metavar="CORPUS...", type=FILE, nargs=-1, required=True)
@_out_option
@click.option(
    "--recipe",
    type=click.Choice(list(PARTS), case_sensitive=False),
    default=OURS,
    show_default=True,
    help="Or a paper's model as published, for `evaluate --slices`.",
)
@click.option("--steps", type=click.IntRange(10), help="Fewer are quicker and less accurate.")
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--without",
    type=click.Choice(list(dict.fromkeys(part for parts in PARTS.values() for part in parts))),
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
    recipe: str,
    steps: int | None,
    seed: int,
    without: tuple[str, ...],
    encoder: str | None,
    layers: int | None,
    tokens: int | None,
) -> None:
    """Train a model on labelled chat."""
    check_parts(recipe, without)
    from bot.files.corpora import read_corpus
    from bot.models import prepare_folder
    from bot.tuning import provenance
    from disentangle.config import EncoderConfig
    from disentangle.pretrained import pinned
    from disentangle.training.corpus import Corpus

    if recipe != OURS and (layers or tokens) and not encoder:
        raise click.UsageError("With a paper's recipe, --layers and --tokens need --encoder.")
    device = settings().model.device
    read = [Corpus(str(path), read_corpus(path)) for path in corpora]
    prepare_folder(out)
    usual, text = EncoderConfig(), None
    if encoder or layers or tokens:
        text = pinned(encoder or usual.name, layers, tokens or usual.tokens)
    train_into(out, recipe, read, without=without, encoder=text, steps=steps, seed=seed, device=device)
    (out / provenance.FILE).unlink(missing_ok=True)
    click.echo(f"Wrote the model to {out}.")


@click.command()
@click.argument("file", type=FILE, required=False)
@_out_option
@_workspace_option
@channel_option
@click.option("--steps", type=click.IntRange(1), help="At most this many. Fewer are quicker.")
@model_option
@config_option
def adapt(
    file: Path | None, out: Path, workspace: str | None, wanted: tuple[str, ...], steps: int | None
) -> None:
    """Tune the model on the native threads of FILE or of the store."""
    from bot.tuning.adapting import adapt

    click.echo(adapt(settings(), file, out, workspace, wanted, steps))


@click.command()
@click.argument("file", type=FILE)
@click.option("--live", is_flag=True, help="Score live labels instead of settled ones.")
@click.option(
    "--native", is_flag=True, help="FILE is any chat: score against its own threads, hidden from the model."
)
@click.option(
    "--slices", is_flag=True, help="Score slices of about 50 messages one by one, as the papers do."
)
@_workspace_option
@channel_option
@model_option
@config_option
def evaluate(
    file: Path, live: bool, native: bool, slices: bool, workspace: str | None, wanted: tuple[str, ...]
) -> None:
    """Score a model on a labelled corpus, or on the native threads of any chat."""
    if (native and slices) or ((wanted or workspace) and not native):
        raise click.UsageError("--channel and --workspace go with --native, and --slices does not.")
    if native:
        from bot.tuning.adapting import evaluate_native

        click.echo(evaluate_native(settings(), file, workspace, wanted, live=live))
        return
    from bot.files.corpora import read_corpus
    from bot.models import load_model
    from disentangle.evaluation import evaluate, evaluate_slices

    chosen, channels = settings().model, read_corpus(file)
    if slices:
        model = load_paper(chosen.folder, chosen.device) or load_model(chosen)
        report = evaluate_slices(model, channels, live=live)
    else:
        report = evaluate(load_model(chosen), channels, live=live)
    click.echo(
        f"{'measure':18} {'model':>5}  {'95% interval':>12}  silence rule ({report.silence_seconds} s)"
    )
    for name, score in report.model.items():
        rule = f"{report.silence_rule[name].value:5.1f}" if name in report.silence_rule else ""
        click.echo(f"{name:18} {score.value:5.1f}  {score.low:5.1f} –{score.high:5.1f}  {rule}".rstrip())
    click.echo(f"The model took {report.milliseconds:.1f} ms a message.", err=True)
