"""Reads files with one converter: python convert.py CONVERTER OUT.json FOLDER...

For each folder in turn it records the texts, the CPU time and the peak memory so far.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

Convert = Callable[[Path], tuple[str, bool]]
"""Returns a file's text, and whether the converter said that some of it is missing."""


def ours() -> Convert:
    from smythe_temporal.documents.readers import read_file

    def convert(name: str, data: bytes) -> tuple[str, bool]:
        document, attachments = read_file(name, data)
        inside = [convert(each.name, each.data)[0] for each in attachments]
        return "\n".join([document.text, *inside]), bool(document.problems)

    return lambda path: convert(path.name, path.read_bytes())


def markitdown() -> Convert:
    from markitdown import MarkItDown

    converter = MarkItDown()
    return lambda path: (converter.convert(path).markdown, False)


def kreuzberg() -> Convert:
    from kreuzberg import ExtractionConfig, extract_file_sync

    config = ExtractionConfig(use_cache=False, disable_ocr=True, output_format="markdown")
    return lambda path: (extract_file_sync(path, config=config).content, False)


def attempt(convert: Convert, path: Path) -> tuple[str, bool]:
    try:
        return convert(path)
    except Exception:
        return "", True


def main(name: str, out: str, *folders: str) -> None:
    convert = {"smythe-temporal": ours, "markitdown": markitdown, "kreuzberg": kreuzberg}[name]()
    results: dict[str, object] = {"version": version(name)}
    for folder in map(Path, folders):
        start = time.process_time()
        texts = {path.name: attempt(convert, path) for path in sorted(folder.iterdir())}
        results[folder.name] = {
            "cpu_s": time.process_time() - start,
            "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
            "texts": texts,
        }
    Path(out).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
