"""Bounds on what one folder or file may cost. docs/documents.md states them to users."""

MAX_FILES = 20_000
MAX_FOLDER_BYTES = 20_000_000_000
MAX_FILE_BYTES = 200_000_000
MAX_UNPACKED_BYTES = 200_000_000
"""All the XML of one Office file."""
MAX_PART_BYTES = 50_000_000
"""One part of a Word, PowerPoint or OpenDocument file, whose tree takes ten times this to hold."""
MAX_PAGES = 5_000
MAX_CHARS = 20_000_000
MAX_NESTING = 5
"""Archives and attachments within each other."""
MAX_RATIO = 200
"""How many times its own size an archive may unpack to, with the archives inside it."""
ANY_RATIO_BYTES = 50_000_000
"""What an archive may unpack to however small it is."""
PARSER_BYTES = 2_000_000_000
"""The memory of the process that parses a file. Linux enforces it, and macOS does not."""
PARSER_CPU_S = 300
PARSER_WAIT_S = 1800
"""By the clock, for a parser that waits and uses no CPU."""
