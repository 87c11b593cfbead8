"""Bounds on what one folder or file may cost. docs/documents.md states them to users."""

MAX_FILES = 20_000
MAX_FOLDER_BYTES = 20_000_000_000
MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 200_000_000
"""All the XML of one Office file."""
MAX_PART_BYTES = 50_000_000
"""One part of a Word or PowerPoint file, whose tree takes about ten times this in memory."""
MAX_CELLS = 10_000_000
"""The rectangle from A1 to a sheet's last value, which the reader allocates whole."""
MAX_PAGES = 5_000
MAX_CHARS = 20_000_000
MAX_NESTING = 5
"""Attachments within attachments."""
