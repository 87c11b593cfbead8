import tempfile

from smythe_temporal.documents.index import index_bytes
from smythe_temporal.documents.room import room_of_bytes
from tests.documents.files import read_document


def test_an_index_under_way_is_in_no_file_that_a_crash_would_leave(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    left = []

    def documents():
        for name in ("a.txt", "b.txt"):
            yield read_document(name, b"The rent rises.")
            left.extend(tmp_path.iterdir())

    with room_of_bytes(index_bytes(documents())) as room:
        assert [file.name for file in room.files()] == ["a.txt", "b.txt"] and left == []
