"""Text on its way in from a file, and out to a terminal."""

from decimal import Decimal

import pytest

from smythe_temporal import BadInput, RunState
from smythe_temporal.cli import common
from smythe_temporal.cli.progress import LiveTable
from smythe_temporal.spec.gates import OpenGate
from smythe_temporal.spec.state import NodeState

BRIEF = "Café Zoë is fictional.\nRevenue fell to €14.2 million, and the “founder” left in März.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_input_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "brief").write_text(BRIEF, encoding, newline="\r\n")
    given = common.read_inputs([f"brief=@{tmp_path / 'brief'}", "handle=@@acme", "sum=a=b"])
    assert given == {"brief": BRIEF, "handle": "@acme", "sum": "a=b"}


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"", "is empty"), (bytes(range(256)), "does not hold text"), (b"x" * 1001, "Split it")],
    ids=["empty", "binary", "large"],
)
def test_an_input_file_that_is_no_use_is_refused(tmp_path, monkeypatch, data, words):
    monkeypatch.setattr(common, "MAX_INPUT_BYTES", 1000)
    (tmp_path / "brief").write_bytes(data)
    with pytest.raises(BadInput, match=words):
        common.read_inputs([f"brief=@{tmp_path / 'brief'}"])


def test_output_is_utf_8_in_any_locale(app):
    app.env |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "Zoë" in app.ok("validate", app.graph([{"id": "Zoë"}]))


def test_the_live_table_keeps_state_time_and_cost_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    long = "a-long-name-" * 6
    done = {"status": "completed", "seconds": 75, "cost_usd": Decimal("1.25")}
    nodes = [
        NodeState(id=long + "7", depends_on=[long], **done),
        NodeState(id="extra", status="skipped", error="Refused\nit"),
    ]
    board = OpenGate(gate="board", question="Go on?", quorum=2, approved_by=["Ann"])
    table = LiveTable("r")
    table.show(RunState(id="r", nodes=nodes, waiting_for=[board]))
    table.close()
    screen = capsys.readouterr().err
    assert "-7  completed  1m 15s  $1.25" in screen and "Refused it" in screen
    assert "1 of 2 (Ann)" in screen and "smythe-temporal approve r board --by NAME" in screen
