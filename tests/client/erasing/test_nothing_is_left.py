"""The commands, and a search of all that they wrote."""

import os
import time
from contextlib import ExitStack

import pytest

from tests.client.erasing.traces import MARKER, files_holding, has_marker, tables_holding
from tests.memory.operations import block, fact
from tests.support import programs
from tests.support.graphs import gate, node, until

pytestmark = pytest.mark.slow


def plain_server(app):
    """Runs are not sealed while it stands, so their words reach Temporal's file."""
    app.cluster()
    del app.env["TEMPORAL_ADDRESS"]


@pytest.mark.parametrize("fleet", [False, True], ids=["one machine", "S3 and PostgreSQL"])
def test_no_word_of_a_deleted_deal_is_left(app, sim, fleet):
    with ExitStack() as stack:
        if fleet:
            settings = stack.enter_context(programs.s3())
            url, s3 = stack.enter_context(programs.postgres()), programs.s3_client(settings)
            app.env |= {**settings, "SMYTHE_STORE": "s3://smythe/deals", "SMYTHE_DATABASE": url}
            plain_server(app)

        def places():
            found = {path.relative_to(app.home).parts[0] for path in files_holding(app.home)}
            if fleet:
                keys = [x["Key"] for x in s3.list_objects_v2(Bucket="smythe").get("Contents", [])]
                bodies = [s3.get_object(Bucket="smythe", Key=key)["Body"].read() for key in keys]
                found |= tables_holding(url) | ({"s3"} if any(map(has_marker, bodies)) else set())
            return found

        (app.folder / "room").mkdir()
        (app.folder / f"room/{MARKER}.txt").write_text(f"The price is {MARKER} million.")
        reply = f"It costs {MARKER}." + block(fact(MARKER, "A price", usd=MARKER))
        memory = {"sub_tenant_id": MARKER, "session_id": MARKER}
        work = [node("note", sim={"say": reply}, docs=True, memory=memory), gate("ok", ["note"])]
        file, id = app.graph(work, goal=f"Buy {MARKER}"), "deal"
        run = app.start("run", file, "--docs", "room", "--id", id)
        until(lambda: app.open_gates(id) == ["ok"])
        app.ok("revise", id, "ok", "--comment", f"Walk away at {MARKER}", "--by", "ana")
        until(lambda: app.open_gates(id) == ["ok#2"])
        app.ok("approve", id, "ok#2", "--comment", MARKER, "--by", "ana")
        assert run.wait(60) == 0, run.log()
        assert (
            {"s3", "server", "memory_entries", "planner_outcomes"} if fleet else {"sql"}
        ) <= places()

        app.ok("delete", id)
        assert places() == set()
        [row] = app.json("spend")
        assert row == {"tenant": "default", "cost_usd": pytest.approx(sim.billed_usd)}
        assert not [path for path in app.home.rglob("*") if has_marker(os.fsencode(path))]


def test_a_delete_that_is_killed_is_finished_by_the_next(app, sim):
    file = app.graph([node("note", sim={"say": MARKER}, memory=True)])
    plain_server(app)
    for id in "abc":
        app.ok("run", file, "--id", id, "--tenant", "acme")
    until(lambda: [run["status"] for run in app.json("list")] == ["completed"] * 3)
    command = app.start("delete", "--older-than", "0s")
    while len(list(app.home.glob("values/*/*/*"))) == 3:
        assert command.poll() is None, command.log()
        time.sleep(0.001)
    command.kill()
    assert command.wait() == -9
    assert len(app.json("delete", "--older-than", "90d", "--tenant", "acme")["runs"]) == 3
    assert not files_holding(app.home) and not list(app.home.glob("values/*/*/*"))
    assert app.json("spend")[0]["cost_usd"] == pytest.approx(sim.billed_usd)


def test_the_homes_own_server_is_scrubbed_when_it_is_reached_by_its_address(app, sim):
    app.cluster()
    app.ok("run", app.graph([node("a", sim={"say": MARKER})]), "--id", "deal")
    assert files_holding(app.home / "server")
    app.ok("delete", "deal")
    assert not files_holding(app.home)
