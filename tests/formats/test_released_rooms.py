"""A data room that a released version stored opens, and its citations resolve."""

import tarfile
from pathlib import Path

import pytest

from smythe_temporal.documents import check
from smythe_temporal.documents.room import room_of_bytes
from tests.chaos import everything

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.name.split(".")[0])
def test_its_citations_resolve(path):
    with tarfile.open(path) as archive:
        files = [x for x in archive if x.isfile() and "/completed-" in x.name]
        stored = [archive.extractfile(each).read() for each in files]
    with room_of_bytes(next(data for data in stored if data.startswith(b"SQLite"))) as room:
        memo = f'{everything.QUOTE} [lease.txt: "It falls due"]'
        assert [each.verified for each in check(memo, room)] == [True, False]
        assert [file.name for file in room.files()] == sorted(everything.DOCUMENTS)
        assert (room.digests() is None) == path.name.startswith("v1")
