import os

import pytest

from smythe_temporal.documents import limits, list_files, open_folder
from smythe_temporal.spec.errors import BadInput


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"Text of {name}")


def test_names_are_sorted_and_litter_is_ignored(tmp_path):
    write(tmp_path, "b.txt", "a/c.md", ".DS_Store", "a/~$c.docx", "Thumbs.db", ".git/config")
    listing = list_files(tmp_path)
    assert (listing.files, listing.skipped) == (["a/c.md", "b.txt"], [])


def test_links_out_of_the_folder_and_special_files_are_reported_not_read(tmp_path):
    write(tmp_path, "room/a.txt", "private/b.txt")
    links = {"in.txt": "a.txt", "out.txt": "../private/b.txt", "out": "../private", "loop": "loop"}
    for name, target in {**links, "up": ".", "gone.txt": "nothing"}.items():
        (tmp_path / "room" / name).symlink_to(target)
    os.mkfifo(tmp_path / "room/pipe.txt")
    with open_folder(tmp_path / "room") as room:
        assert [file.name for file in room.files() if file.chars] == ["a.txt", "in.txt"]
        unread = {problem.file for problem in room.problems()}
        assert unread == {"gone.txt", "loop", "out", "out.txt", "pipe.txt", "up"}
        assert room.search("private") == []


def test_a_large_file_is_skipped_and_a_large_folder_refused(tmp_path, monkeypatch):
    write(tmp_path, "a.txt", "a long name.txt")
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 15)
    listing = list_files(tmp_path)
    assert (listing.files, listing.skipped[0].problems[0].kind) == (["a.txt"], "limit")
    monkeypatch.setattr(limits, "MAX_FILES", 1)
    with pytest.raises(BadInput, match="smaller folder"):
        list_files(tmp_path)


def test_a_missing_folder_is_bad_input(tmp_path):
    with pytest.raises(BadInput, match="not a folder"):
        list_files(tmp_path / "missing")
