"""How well a model finds a community's own threads once they are hidden."""

from collections.abc import Iterator

from bot.wording import counted
from disentangle import Disentangler
from disentangle.evaluation import Channels, compared, labels_of, silence_rule
from disentangle.metrics import Score
from disentangle.training.native import beginnings, known_messages

_MEASURES = {"one_to_one": "one-to-one", "exact_f1": "exact F1", "ari": "ARI"}


def report(
    channels: Channels, base: tuple[str, Disentangler], tuned: Disentangler | None, *, live: bool = False
) -> tuple[str, Score | None]:
    """The text, and the tuned model's gain. `base` is a name and a model."""
    models = dict([base]) | ({"tuned model": tuned} if tuned else {})
    found = {
        name: compared(channels, labels_of(model, channels, live=live))[0] for name, model in models.items()
    }
    rule, seconds = silence_rule(channels)
    rows = {f"silence rule ({seconds} s)": rule} | {name: each.scores() for name, each in found.items()}
    gain = found["tuned model"].gain_over(found[base[0]]) if tuned else None
    threads, messages = (
        counted(len(beginnings(channels)), "thread"),
        counted(known_messages(channels), "message"),
    )
    scope = f"the newest {threads}, which tuning never saw" if tuned else threads
    lines = [f"Scored on {scope} ({messages}), flattened into loose talk.", "", *_table(rows)]
    return "\n".join([*lines, "", _verdict(gain)] if gain else lines), gain


def _table(rows: dict[str, dict[str, Score]]) -> Iterator[str]:
    yield " " * 24 + "".join(f"{title:>12}" for title in _MEASURES.values())
    for name, scores in rows.items():
        yield f"{name:24}" + "".join(f"{scores[measure].value:12.1f}" for measure in _MEASURES)


def _verdict(gain: Score) -> str:
    change = (
        f"one-to-one changes by {gain.value:+.1f} points (95% interval {gain.low:+.1f} to {gain.high:+.1f})"
    )
    if gain.low > 0:
        return f"There is a gain: {change}."
    return f"There is no {'clear ' * (gain.value > 0)}gain: {change}."
