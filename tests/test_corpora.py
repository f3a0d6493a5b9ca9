from pathlib import Path

import pytest

from bot.errors import UnbraidError
from bot.files.corpora import read_corpus

LOG = """=== ada has joined #help
[12:58] <ada> how do I list disks?
[12:59]  * bo waves
[01:01] <bo> ada: lsblk
"""


@pytest.mark.parametrize("named", [".", "day.ascii.txt", "day.annotation.txt"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n") + "\r\n"])
def test_irc_logs_with_their_links(named, saved):
    Path("day.ascii.txt").write_bytes(saved(LOG).encode())
    Path("day.annotation.txt").write_bytes(saved("1 1 -\n2 2 -\n3 1 - \n").encode())
    ((joined, question, wave, answer),) = read_corpus(Path(named))
    assert (joined.gold, joined.message.system, wave.message.system) == (None, True, False)
    assert (answer.message.user, answer.message.text, answer.gold.replies_to) == ("bo", "ada: lsblk", ("1",))
    assert question.gold.conversation == answer.gold.conversation != wave.gold.conversation
    assert (answer.message.time - question.message.time).total_seconds() == 180


def test_slack_annotations_with_their_flaws():
    Path("chat.annot").write_bytes(b"T1 0 Ada :  broken \xe2\x80? byteT2 5 Bo :  joined on\nT1 9 Cy :\n")
    (examples,) = read_corpus(Path("chat.annot"))
    found = [(each.gold.conversation, each.message.user, each.message.text) for each in examples]
    assert found == [("1", "Ada", "broken \ufffd? byte"), ("2", "Bo", "joined on"), ("1", "Cy", "")]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.ascii.txt": LOG}, "Cannot read a.annotation.txt"),
        ({"a.ascii.txt": LOG, "a.annotation.txt": "1 1 -\n1 9 -"}, "a.annotation.txt, line 2"),
        ({"a.ascii.txt": LOG + "stray", "a.annotation.txt": ""}, "a.ascii.txt, line 5"),
        ({"a.annot": "T1 0 Ada : hi\nstray"}, "a.annot, line 2"),
        ({}, "holds no"),
    ],
)
def test_flaws_are_named(files, cause):
    for name, content in files.items():
        Path(name).write_text(content)
    with pytest.raises(UnbraidError, match=cause):
        read_corpus(Path(next(iter(files), ".")))
