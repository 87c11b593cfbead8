import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from smythe_temporal.documents import Room, check
from smythe_temporal.spec.errors import BadInput
from tests.documents.files import pdf, room_of

FILES = {
    "legal/Lease.pdf": pdf(
        "Rent is 7,060 a month.", "", "Either side may termi-\nnate.", scanned=(2,)
    ),
    "long.txt": "".join(f"Clause {number} binds the tenant.\n" for number in range(900)),
    "apart.txt": "A change is due. " + "Some filler. " * 9 + "We control it.",
    "close.txt": "A change of control is due. " + "Some filler. " * 12,
    "zh.txt": "任何一方均可终止本合同。",
    "ja.txt": "本契約は東京で締結された。",
    "ko.txt": "이 계약은 서울에서 체결되었다.",
    "th.txt": "สัญญานี้ทำขึ้นที่กรุงเทพ",
    "hi.txt": "यह अनुबंध दिल्ली में हुआ।",
    "ru.txt": "Договор заключён в Москве.",
    "de.txt": "Die Straße zum Café der \ufb01rma.",
    "a/notes.txt": "First notes",
    "b/notes.txt": "Second notes",
    "old.pages": b"x",
}


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with room_of(tmp_path_factory.mktemp("a room?#"), FILES) as room:
        yield room


def test_files_are_listed_with_their_problems(room):
    files = {file.name: file for file in room.files()}
    assert list(files) == sorted(FILES)
    assert (files["legal/Lease.pdf"].pages, files["old.pages"].chars) == (3, 0)
    assert [problem.kind for problem in room.problems()] == ["scanned", "unknown"]


@pytest.mark.parametrize(
    ("query", "file", "page"),
    [
        ("When can it be terminated?", "legal/Lease.pdf", 3),
        ("$7,060", "legal/Lease.pdf", 1),
        ("change of control", "close.txt", None),
        ("终止合同", "zh.txt", None),
        ("止", "zh.txt", None),
        ("東京", "ja.txt", None),
        ("서울", "ko.txt", None),
        ("กรุงเทพ", "th.txt", None),
        ("दिल्ली", "hi.txt", None),
        ("ДОГОВОР", "ru.txt", None),
        ("strasse", "de.txt", None),
        ("cafe", "de.txt", None),
        ("firma", "de.txt", None),
    ],
)
def test_search_finds(room, query, file, page):
    assert [(hit.file, hit.page) for hit in room.search(query, top=1)] == [(file, page)]


def test_search_keeps_to_a_file_and_a_count(room):
    assert [hit.file for hit in room.search("change", file="apart.txt")] == ["apart.txt"]
    assert len(room.search("tenant", top=3)) == 3
    assert room.search("tenant", file="old.pages") == room.search("tenant", top=0) == []


@settings(deadline=None, derandomize=True)
@given(st.text() | st.lists(st.sampled_from([*'"*():^-+{}\0', " NEAR", " OR ", "a"])).map("".join))
def test_any_text_is_a_safe_query(room, query):
    assert "zh.txt" in [hit.file for hit in room.search(f"合同 {query}", top=50)]


def test_a_hit_can_be_read_on_from_and_a_file_read_to_its_end(room):
    [hit] = room.search("clause 700", top=1)
    assert hit.text in room.read(hit.file, offset=hit.offset).text
    offset, parts = 0, []
    while offset is not None:
        part = room.read("long.txt", offset=offset, max_chars=3000)
        offset, parts = part.next_offset, [*parts, part.text]
    assert "".join(parts).count("binds the tenant") == 900
    assert max(map(len, parts)) <= 3000


def test_reading_starts_at_a_page(room):
    assert room.read("lease.PDF", page=3).place == "p.3"


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        ("legal/Lease.pdf", {"page": 2}, "scanned"),
        ("legal/Lease.pdf", {"page": 9}, "pages 1 to 3"),
        ("long.txt", {"page": 2}, "no pages"),
        ("long.txt", {"offset": 10**9}, "lower offset"),
        ("old.pages", {}, "Save it as DOCX"),
        ("lng.txt", {}, "Did you mean 'long.txt'"),
        ("notes.txt", {}, "a/notes.txt, b/notes.txt"),
    ],
)
def test_a_read_that_fails_says_why(room, file, options, message):
    with pytest.raises(BadInput, match=message):
        room.read(file, **options)


def test_threads_share_a_room(room):
    def work(number):
        quote = f"Clause {number} binds"
        return room.search(quote, top=1), check(f'[long.txt: "{quote}"]', room)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == list(map(work, range(32)))


def test_an_index_of_another_format_or_none_is_refused(tmp_path):
    room_of(tmp_path, {}).close()
    with closing(sqlite3.connect(tmp_path / "room.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(BadInput, match="format 99"):
        Room(tmp_path / "room.sqlite")
    with pytest.raises(BadInput, match="cannot be opened"):
        Room(tmp_path / "missing.sqlite")


def test_importing_loads_no_reader_library():
    code = "import sys, smythe_temporal.documents; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pypdfium2", "lxml", "anydoc", "chardet"} & set(loaded)
