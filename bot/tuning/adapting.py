"""What `unbraid adapt` and `unbraid evaluate --native` do."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from bot.errors import UnbraidError
from bot.files.channels import channels_in
from bot.files.sources import read_events
from bot.models import check_general, check_owner, load_model, prepare_folder
from bot.settings import ModelSettings, Settings
from bot.store.database import open_database
from bot.tuning.material import Material, from_file, from_store
from bot.tuning.provenance import Provenance
from bot.tuning.report import report
from bot.wording import counted
from disentangle import Disentangler
from disentangle.training.native import Channels, before, beginnings, begun_since, known_messages
from disentangle.training.tuning import Tuning, tune

FEWEST_THREADS, FEWEST_MESSAGES = 100, 500

_LONG_AGO = datetime.min.replace(tzinfo=UTC)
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
    read_at = datetime.now(UTC)
    workspace, channels = _gathered(settings, file, workspace, wanted)
    cut = _cut(channels)
    _check_free(out, workspace)
    prepare_folder(out)
    name, base = _named(settings.model)
    tuned = tune(base, before(channels, cut), Tuning(steps=steps or Tuning.steps))
    provenance = Provenance(base=base.version, workspace=workspace, read_at=read_at, learned_until=cut)
    tuned.save(out, beside=provenance.files())
    text, gain = report(begun_since(channels, cut), (name, base), tuned)
    in_use = out.resolve() in (folder.resolve() for folder in settings.model.workspaces.values())
    if not gain or gain.low <= 0:
        advice = f"Keep the {name}" + (": remove this one from model.workspaces." if in_use else ".")
    elif in_use:
        advice = "Restart the bot to use it."
    else:
        advice = f"To use it, add this to the settings file and restart the bot:\n\n{provenance.setting(out)}"
    return f"{text}\nWrote version {tuned.version} to {out}. {advice}"


def evaluate_native(
    settings: Settings, file: Path, workspace: str | None, wanted: Sequence[str], *, live: bool
) -> str:
    """A tuned model is scored beside the general one, on the threads that it has not learned from."""
    (workspace, channels), general = _gathered(settings, file, workspace, wanted), settings.model
    folder = general.tuned_for(workspace or "") or general.folder
    tuning = Provenance.read(folder) if folder else None
    if folder and workspace:
        check_owner(folder, workspace, {})
    if not (channels := begun_since(channels, tuning.learned_until if tuning else _LONG_AGO)):
        since = f" that began after {tuning.learned_until:%Y-%m-%d}, where its tuning ends" if tuning else ""
        raise UnbraidError(f"{file} has no native threads to score the model on{since}.")
    chosen = general.model_copy(update={"folder": folder})
    if not tuning:
        return report(channels, _named(chosen), None, live=live)[0]
    if folder == general.folder:
        general = general.model_copy(update={"folder": None})
    return report(channels, _named(general), load_model(chosen), live=live)[0]


def _gathered(
    settings: Settings, file: Path | None, workspace: str | None, wanted: Sequence[str]
) -> Material:
    found = channels_in(read_events(file, wanted, settings.digest.timezone)) if file else {}
    with (
        open_database(settings.database_url.get_secret_value()) as database,
        database.reading() as connection,
    ):
        return from_file(connection, found, workspace) if file else from_store(connection, workspace, wanted)


def _check_free(out: Path, workspace: str | None) -> None:
    """Only the same workspace's tuned model is ever replaced."""
    if out.is_dir() and any(out.iterdir()):
        earlier = Provenance.read(out)
        if not earlier or (earlier.workspace or "").lower() != (workspace or "").lower():
            raise UnbraidError(
                f"{out} holds something other than this workspace's tuned model. Give a new folder."
            )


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
