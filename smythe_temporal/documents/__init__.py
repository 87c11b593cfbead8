"""A data room: reading its files, searching them, and checking quotes against them."""

from smythe_temporal.documents.checks import annotate, check, passage
from smythe_temporal.documents.citations import parse_citations
from smythe_temporal.documents.folder import list_files, read_folder
from smythe_temporal.documents.index import build_index
from smythe_temporal.documents.pieces import quoted, split
from smythe_temporal.documents.readers import read_document
from smythe_temporal.documents.room import Room, open_folder

__all__ = [
    "Room",
    "annotate",
    "build_index",
    "check",
    "list_files",
    "open_folder",
    "parse_citations",
    "passage",
    "quoted",
    "read_document",
    "read_folder",
    "split",
]
