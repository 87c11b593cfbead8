"""Coverage-guided fuzzing of our parsers. It needs `pip install atheris`.

python -m benchmarks.fuzz graph|citations|blocks|decisions -max_total_time=180
"""

import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["smythe_temporal"]):
    from smythe_temporal.documents import annotate, check, open_folder
    from smythe_temporal.memory.extraction import ExtractionFilter
    from smythe_temporal.spec.errors import BadInput
    from smythe_temporal.spec.gates import OpenGate, Vote, objection
    from smythe_temporal.spec.graph_file import dump_graph, load_graph
    from smythe_temporal.spec.parsing import parse
    from smythe_temporal.spec.shipped import shipped_folder, shipped_graphs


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


SEEDS = {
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
