"""Times a digest of some chat, and of ten times as much, as chat lines or as a Slack export.

Usage: python -m benchmarks.scaling CHAT_LINES lines|export [MESSAGES]
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

from benchmarks.commands import run
from bot.events import Posted
from bot.files.chat_lines import chat_line, read_chat_lines


def endless(chat: Sequence[Posted]) -> Iterator[Posted]:
    """One channel, in which the chat comes round again and again."""
    span = chat[-1].message.time - chat[0].message.time
    for lap in count():
        for event in chat:
            message = replace(
                event.message, id=f"{lap}.{event.message.id}", time=event.message.time + lap * span
            )
            yield replace(event, message=message)


def write_chat_lines(path: Path, events: Sequence[Posted]) -> None:
    path.write_text("".join(chat_line(event, None) + "\n" for event in events), "utf-8")


def write_slack_export(path: Path, events: Sequence[Posted]) -> None:
    ids = {name: f"U{n:08}" for n, name in enumerate(dict.fromkeys(event.message.user for event in events))}
    files = defaultdict(list)
    for number, message in enumerate(event.message for event in events):
        stamp = f"{int(message.time.timestamp())}.{number % 1_000_000:06}"
        record = {"type": "message", "user": ids[message.user], "text": message.text, "ts": stamp}
        files[f"general/{message.time:%Y-%m-%d}.json"].append(record)
    files["channels.json"] = [{"id": "C00000001", "name": "general"}]
    files["users.json"] = [{"id": user, "name": name} for name, user in ids.items()]
    with ZipFile(path, "w", ZIP_DEFLATED) as export:
        for name, records in files.items():
            export.writestr(name, json.dumps(records))


def main(file: str, form: str, messages: str = "20000") -> None:
    chat, write = (
        list(read_chat_lines(Path(file))),
        {"lines": write_chat_lines, "export": write_slack_export}[form],
    )
    costs = []
    with TemporaryDirectory() as folder:
        for size in (int(messages), 10 * int(messages)):
            write(path := Path(folder, form), list(islice(endless(chat), size)))
            costs.append(run(folder, "digest", path))
            imported = run(folder, "import", path)
            print(f"{size:9,} messages. Digest: {costs[-1]}. Import: {imported}.", flush=True)
            Path(folder, "db").unlink()
    print(f"The digest took {costs[1].seconds / costs[0].seconds:.1f} times as long.")


if __name__ == "__main__":
    main(*sys.argv[1:])
