import gzip
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.errors import UnbraidError
from bot.events import ChannelKey, Posted, Reaction, storable
from bot.files.channels import channels_in
from bot.files.chat_lines import MAX_LINE_BYTES, ChatLine, chat_line
from bot.files.sources import read_events
from disentangle import Message
from tests.helpers import seeded

LINE = {"channel": "help", "id": "1", "ts": "2026-03-10T09:00:00Z", "user": "zoë", "text": "ça va ?"}


def line(**changes):
    return json.dumps(LINE | changes, ensure_ascii=False).encode() + b"\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="chat.jsonl"):
        (tmp_path / name).write_bytes(content)
        return list(read_events(tmp_path / name))

    return read


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + line(),
        b"\xef\xbb\xbf\r\n" + line().replace(b"\n", b"\r\n") + b"  \r\n",
        line().rstrip(),
        line() + line(),
        line(id=1),
        line(ts="2026-03-10 09:00:00"),
        line(ts="2026-03-10t10:00:00.000+01:00"),
        line(ts="20260310T090000Z"),
        line(ts=1773133200),
        line(thread=None, reply_to="", system=None, mood="fine", gold="not read"),
    ],
)
def test_ordinary_variants_read_like_a_clean_file(read, content):
    assert read(content) == read(line())


def test_gzip(read):
    assert read(gzip.compress(line()), "CHAT.JSONL.GZ") == read(line())
    with pytest.raises(UnbraidError, match="Cannot read"):
        read(gzip.compress(line())[:-9], "cut.jsonl.gz")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"{oops", "not JSON"),
        (b"[1]", "not a JSON object"),
        (b'{"channel": "help"}', '"id" is missing'),
        (line(id="2", ts="03/10/2026"), "ISO 8601"),
        (line(id="2", ts="0001-01-01T00:00+01:00"), "ISO 8601"),
        (line(id="2", text=["a"]), '"text"'),
        (line(id="2").decode().encode("latin-1"), "not UTF-8"),
        (line(text="something else"), "has the id '1'"),
        (b"[" * 100_000, "nested too deeply"),
        (line(text="x" * MAX_LINE_BYTES), "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_with_its_cause(read, content, cause):
    with pytest.raises(UnbraidError, match=rf"chat\.jsonl, line 2: .*{cause}"):
        read(line() + content)


def test_channels_are_sorted_by_time_and_ties_keep_file_order(tmp_path):
    (tmp_path / "f").write_bytes(line(id="b") + line(id="a") + line(id="early", ts="2026-03-10T08:00:00Z"))
    (events,) = channels_in(read_events(tmp_path / "f")).values()
    assert [event.message.id for event in events] == ["early", "b", "a"]


texts = st.text(st.characters(), min_size=1).map(storable)
times = st.datetimes(datetime(1971, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC))  # noqa: DTZ001
optional = st.none() | texts


@seeded
@given(
    st.builds(
        Posted,
        st.builds(ChannelKey, st.sampled_from(["slack", "file"]), texts | st.just(""), texts),
        st.builds(Message, texts, texts, texts, times, optional, optional, st.booleans(), optional),
        st.none() | times,
        st.booleans(),
        st.sampled_from([(), (Reaction("tada", "U1"), Reaction("tada", "U2"))]),
        optional,
    )
)
def test_what_is_written_reads_back_whole(event):
    written = chat_line(event, None)
    assert len(written.splitlines()) == 1
    assert ChatLine.model_validate(json.loads(written)).event() == event
