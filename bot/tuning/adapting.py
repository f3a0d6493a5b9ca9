"""What `unbraid adapt` and `unbraid evaluate --native` do."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from bot.errors import UnbraidError
from bot.files.channels import channels_in
from bot.files.sources import read_events
from bot.models import check_general, load_model, prepare_folder
from bot.settings import ModelSettings, Settings
from bot.store.database import open_database
from bot.tuning.material import from_file, from_store
from bot.tuning.provenance import Provenance
from bot.tuning.report import report
from bot.wording import counted
from disentangle import Disentangler
from disentangle.training.native import Channels, before, beginnings, begun_since, flattened, known_messages
from disentangle.training.tuning import Tuning, tune

FEWEST_THREADS, FEWEST_MESSAGES = 100, 500

_HELD_OUT, _FEWEST_HELD_OUT, _MOST_HELD_OUT = 0.1, 25, 300


def adapt(
    settings: Settings,
    file: Path | None,
    out: Path,
    workspace: str | None,
    wanted: Sequence[str],
    steps: int | None,
) -> str:
    check_general(settings.model)
    if out.is_dir() and any(out.iterdir()) and not Provenance.read(out):
        raise UnbraidError(f"{out} holds something other than a tuned model. Give --out a new folder.")
    read_at = datetime.now(UTC)
    found = channels_in(read_events(file, wanted, settings.digest.timezone)) if file else {}
    with (
        open_database(settings.database_url.get_secret_value()) as database,
        database.reading() as connection,
    ):
        workspace, channels = (
            from_file(connection, found, workspace) if file else from_store(connection, workspace, wanted)
        )
    cut = _cut(channels)
    prepare_folder(out)
    name, base = _named(settings.model)
    tuned = tune(base, before(channels, cut), Tuning(steps=steps or Tuning.steps))
    provenance = Provenance(base=base.version, workspace=workspace, read_at=read_at, learned_until=cut)
    provenance.write(out)  # First, so that no tuned weights are ever without it.
    tuned.save(out)
    text, gain = report(begun_since(channels, cut), (name, base), tuned)
    if gain and gain.low > 0:
        advice = f"To use it, add this to the settings file and restart the bot:\n\n{provenance.setting(out)}"
    else:
        advice = f"Keep the {name}."
    return f"{text}\nWrote version {tuned.version} to {out}. {advice}"


def evaluate_native(settings: Settings, file: Path, wanted: Sequence[str], *, live: bool) -> str:
    found = channels_in(read_events(file, wanted, settings.digest.timezone))
    channels = [flattened([event.message for event in events]) for events in found.values()]
    folder = settings.model.folder
    tuning = Provenance.read(folder) if folder else None
    channels = begun_since(channels, tuning.learned_until if tuning else datetime.min.replace(tzinfo=UTC))
    if not channels:
        since = (
            f" that began after {tuning.learned_until:%Y-%m-%d}, when its tuning data ends" if tuning else ""
        )
        raise UnbraidError(f"{file} has no native threads to score the model on{since}.")
    base = _named(settings.model.model_copy(update={"folder": None}) if tuning else settings.model)
    return report(channels, base, load_model(settings.model) if tuning else None, live=live)[0]


def _named(settings: ModelSettings) -> tuple[str, Disentangler]:
    return "configured model" if settings.folder else "shipped model", load_model(settings)


def _cut(channels: Channels) -> datetime:
    """When the threads that are held out begin."""
    times, messages = beginnings(channels), known_messages(channels)
    if len(times) < FEWEST_THREADS or messages < FEWEST_MESSAGES:
        raise UnbraidError(
            f"Too little to tune on: {counted(len(times), 'native thread')} with "
            f"{counted(messages, 'message')}. "
            f"It takes {FEWEST_THREADS} threads with {FEWEST_MESSAGES} messages. Nothing was written."
        )
    cut = times[-min(max(int(len(times) * _HELD_OUT), _FEWEST_HELD_OUT), _MOST_HELD_OUT)]
    if known_messages(before(channels, cut)) < FEWEST_MESSAGES // 2:
        raise UnbraidError(
            "Too little to tune on: nearly all threaded messages are among the newest, which are held out."
        )
    return cut
