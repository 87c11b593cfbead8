"""The operations page, followed on a cluster: Temporal's command, Python and TypeScript."""

import os
from pathlib import Path

import pytest

from smythe_temporal.runtime.binary import temporal_binary
from tests.docs.examples import follow
from tests.support.graphs import ROOT


@pytest.mark.slow
def test_each_client_submits_queries_and_approves_a_whole_run(app, sim):
    app.env["PATH"] = os.pathsep.join([str(Path(temporal_binary()).parent), app.env["PATH"]])
    app.env["SMYTHE_MODEL"] = "offline"
    app.cluster()
    app.worker()
    follow(app, ROOT / "docs" / "operations.md", seconds=600)
    for client in ("cli", "python", "typescript"):
        run = app.json("status", f"from-{client}")
        assert run["status"] == "completed" and run["output"].startswith("[offline")
        assert [(each["gate"], each["by"]) for each in run["decisions"]] == [("signoff", "ops")]
    assert app.json("status", "notice-1")["status"] == "completed"
    assert "no run" in app.refusal("status", "notice-2") and not sim.calls
