"""Coverage-guided fuzzing of our parsers. It needs `pip install atheris`.

python -m benchmarks.fuzz graph|citations|blocks|decisions -max_total_time=180
python -m benchmarks.fuzz files|packages -max_total_time=180 -max_len=70000 -timeout=20
"""

import json
import re
import sys
import tempfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import atheris

with atheris.instrument_imports(include=["smythe_temporal"]):
    from smythe_temporal.documents import annotate, check, open_folder
    from smythe_temporal.documents.matching import Finder
    from smythe_temporal.documents.readers import read_file
    from smythe_temporal.documents.readers.formats import READERS
    from smythe_temporal.documents.readers.render import LABEL, LABELS
    from smythe_temporal.memory.extraction import ExtractionFilter
    from smythe_temporal.spec.errors import BadInput
    from smythe_temporal.spec.gates import OpenGate, Vote, objection
    from smythe_temporal.spec.graph_file import dump_graph, load_graph
    from smythe_temporal.spec.parsing import parse
    from smythe_temporal.spec.shipped import shipped_folder, shipped_graphs

    for module in {reader.partition(".")[0] for reader in READERS.values()}:
        __import__(f"smythe_temporal.documents.readers.{module}")

SAMPLES = sorted(Path(__file__).parents[1].glob("tests/documents/samples/**/*.*"))
SUFFIXES = sorted(READERS)
FILES = [path for path in SAMPLES if path.suffix in READERS]
# A change to the bytes of a zip only breaks its checksum, so its parts are changed one by one.
PARTS = [
    (path, name)
    for path in FILES
    if path.read_bytes().startswith(b"PK")
    for name in ZipFile(path).namelist()
    if name.endswith(".xml") and not re.search("theme|Layout|Master|Props|settings", name)
]


def graph(data: bytes) -> None:
    """A file is refused with a message, or it draws and survives being saved."""
    (file := SCRATCH / "graph.yaml").write_bytes(data)
    try:
        loaded = load_graph(file)
    except BadInput:
        return
    assert str(loaded) and loaded.to_mermaid()
    file.write_text(dump_graph(loaded), "utf-8")
    assert [node.id for node in load_graph(file).nodes] == [node.id for node in loaded.nodes]


def citations(data: bytes) -> None:
    """Every failure carries the mark, and checking again changes nothing."""
    text = data.decode(errors="ignore")
    marked = annotate(text, check(text, ROOM))
    checks = check(marked, ROOM)
    assert all(marked[: c.span[1]].endswith("[UNVERIFIED]") != c.verified for c in checks)
    assert annotate(marked, checks) == marked


def blocks(data: bytes) -> None:
    """The same text and blocks, wherever the stream is cut."""

    def filtered(pieces: list[str]) -> tuple[str, list[str]]:
        stream = ExtractionFilter()
        return "".join(map(stream.feed, pieces)) + stream.flush(), stream.blocks

    pieces = data.decode(errors="ignore").split("|")
    assert filtered(pieces) == filtered(["".join(pieces)]) == filtered([*"".join(pieces)])


def decisions(data: bytes) -> None:
    """Any JSON is a vote that can be logged, or is refused with a message."""
    try:
        sent = json.loads(data)
    except (ValueError, RecursionError):
        return
    with suppress(BadInput):
        vote = parse(Vote, sent)
        objection(OpenGate(gate="ok", question="?", about=["a"], approvers=["x"]), vote)
        assert vote.model_dump_json()


def files(data: bytes) -> None:
    """Any bytes give text or a problem, and each label stands where its aside says."""
    document, attachments = read_file(f"a{SUFFIXES[sum(data[:1]) % len(SUFFIXES)]}", data[1:])
    assert document.sections or document.problems or attachments
    assert type(document).model_validate_json(document.model_dump_json()) == document
    for section in document.sections:
        for aside in (each for each in section.asides if each.kind in LABELS):
            assert LABEL.match(section.text, aside.start) and section.text[aside.end - 1] == "]"
    Finder(document).missing_label(document.text[-40:])


def packages(data: bytes) -> None:
    """The same, for an Office or OpenDocument file with one part replaced."""
    path, part = PARTS[sum(data[:1]) % len(PARTS)]
    with ZipFile(path) as old, ZipFile(buffer := BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, data[1:] if name == part else old.read(name))
    files(bytes([SUFFIXES.index(path.suffix)]) + buffer.getvalue())


SEEDS = {
    files: [bytes([SUFFIXES.index(path.suffix)]) + path.read_bytes() for path in FILES],
    packages: [bytes([at]) + ZipFile(path).read(name) for at, (path, name) in enumerate(PARTS)],
    graph: [path.read_bytes() for path in shipped_graphs().values()],
    citations: [
        b'A [marrowgate-services.pdf p.2: "Customer shall pay each invoice"] [UNVERIFIED].',
        b'[about.md: "builds picking arms"; accounts.xlsx pp.1-2: "EBITDA"] (x.pdf: "y")',
    ],
    blocks: [b'a<MEMORY_|EXTRACT>{"a": 1}</MEMORY_EXTRACT>b <GRAPH_OPERATIONS> ```[]```</GRAPH_OP'],
    decisions: [
        b'{"gate": "ok", "decision": "Revise", "by": "x", "comment": "\\ud800", "node": 1}'
    ],
}

if __name__ == "__main__":
    target = next(each for each in SEEDS if each.__name__ == sys.argv[1])
    SCRATCH = Path(tempfile.mkdtemp(prefix="fuzz-"))
    (corpus := SCRATCH / "corpus").mkdir()
    for number, seed in enumerate(SEEDS[target]):
        (corpus / str(number)).write_bytes(seed)
    with open_folder(shipped_folder("workflows") / "data-room") as ROOM:
        atheris.Setup(
            [sys.argv[0], f"-artifact_prefix={SCRATCH}/", *sys.argv[2:], str(corpus)], target
        )
        atheris.Fuzz()
