"""Who can reach a home and its server, and what becomes of them in trouble and in an upgrade."""

import asyncio
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from smythe_temporal import BadInput, Swarm
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.runtime import embedded
from smythe_temporal.runtime.binary import temporal_binary
from smythe_temporal.runtime.connection import connect
from smythe_temporal.runtime.settings import Settings
from tests.runtime.test_upgrades import last_release  # noqa: F401
from tests.support.graphs import eventually, finish, gate, graph, node, until, waiting_at
from tests.support.product import kill_all_in

SECRET = "Zqxjkv"
DEAL = [node("a", sim={"say": f"Pay {SECRET}."}), gate("ok", ["a"], quorum=2), node("z", ["ok"])]
UNUSED_UID = 61234


def address(app):
    return f"127.0.0.1:{(app.home / 'server/ports').read_text().split()[0]}"


def vote(by):
    decision = json.dumps({"gate": "ok", "decision": "approve", "by": by})
    return ["workflow", "signal", "-w", "r", "--name", "decide", "--input", decision]


@pytest.fixture
def neighbour():
    """Runs a command as another account, which has a copy of Temporal's own."""
    if os.geteuid():
        pytest.skip("Only root can act as another account.")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(temporal_binary(), folder)
        Path(folder).chmod(0o755)
        account = {"user": UNUSED_UID, "group": UNUSED_UID, "extra_groups": []}
        yield lambda *command: subprocess.run(
            command,
            env={"PATH": f"{folder}:{os.defpath}", "HOME": folder},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=60,
            **account,
        )


@pytest.mark.slow
def test_another_account_can_neither_read_nor_approve(app, sim, neighbour):
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to others already
        app.home = Path(folder)
        app.home.chmod(0o755)
        app.env["SMYTHE_HOME"] = folder
        (app.home / "open.txt").write_text(SECRET)
        try:
            app.start("run", app.graph(DEAL, goal=f"Buy {SECRET}"), "--id", "r")
            until(lambda: app.open_gates("r") == ["ok"])
            found = neighbour("grep", "-rla", SECRET, folder).stdout
            assert found.split() == [f"{folder}/open.txt"]
            assert neighbour("find", folder, "-type", "f").stdout == found
            there = ("--address", address(app))
            show = ["workflow", "show", "-w", "r", "--detailed"]
            history = neighbour("temporal", *show, *there).stdout
            assert "ActivityTaskCompleted" in history and SECRET not in history
            for by in ("cfo", "ceo"):
                assert neighbour("temporal", *vote(by), *there).returncode == 0
            until(lambda: len(app.json("status", "r")["ignored_decisions"]) == 2)
            assert app.open_gates("r") == ["ok"] and not sim.of("z")
        finally:
            kill_all_in(app.home)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "modes"), [(0o755, {0o700, 0o600}), (0o775, {0o2770, 0o660})])
def test_all_in_a_home_is_for_its_owner_and_a_group_that_may_write(app, mode, modes):
    app.home.mkdir()
    app.home.chmod(mode)
    app.ok("run", app.graph([node("a", memory=True)]))
    found = {path: path.stat().st_mode & 0o7777 for path in app.home.rglob("*")}
    assert {"temporal.db", "smythe.db", "seal.json"} <= {path.name for path in found}
    assert {path: oct(each) for path, each in found.items() if each not in modes} == {}


@pytest.mark.slow
def test_a_home_of_the_last_release_opens_and_its_run_is_sealed(app, sim, last_release):  # noqa: F811
    app.home.mkdir()
    app.env["PYTHONPATH"] = last_release
    app.ok("run", app.graph([node("done")]), "--id", "done")
    app.start("run", app.graph(DEAL), "--id", "r")
    until(lambda: app.open_gates("r") == ["ok"])
    app.crash()
    app.ok("approve", "r", "ok", "--by", "ann")
    app.crash()
    del app.env["PYTHONPATH"]
    assert app.json("status", "done")["output"] == "<done> done"
    assert {path.stat().st_mode & 0o077 for path in app.home.iterdir()} == {0}
    resumed = app.start("resume", "r")
    until(lambda: list(app.home.glob("values/*/*/r-*/latest.json")))
    app.ok(*vote("cfo"), "--address", address(app), command=temporal_binary())
    until(lambda: app.json("status", "r")["ignored_decisions"])
    app.ok("approve", "r", "ok", "--by", "bo")
    assert resumed.wait(60) == 0
    assert [each["by"] for each in app.json("status", "r")["decisions"]] == ["ann", "bo"]
    assert sim.counts == {"done": 1, "a": 1, "z": 1}


@pytest.mark.slow
def test_a_worker_of_the_last_release_leaves_a_sealed_run_alone(app, sim, last_release):  # noqa: F811
    app.env["PYTHONPATH"] = last_release
    app.worker()
    del app.env["PYTHONPATH"]
    app.ok("run", app.graph([node("a"), node("b", ["a"])]), "--id", "r", "--detach")
    until(lambda: "another release" in (app.json("status", "r")["stalled"] or ""))
    app.worker()
    until(lambda: app.json("status", "r")["status"] == "completed", 180)
    assert sim.counts == {"a": 1, "b": 1}


@pytest.mark.slow
def test_a_worker_goes_on_when_the_server_and_its_keeper_are_killed(app):
    app.worker()
    before = address(app)
    kill_all_in(app.home)
    app.ok("run", app.graph([node("a")]), "--id", "r", "--detach")
    until(lambda: app.json("status", "r")["status"] == "completed")
    assert address(app) == before


@pytest.fixture
def own_home(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SMYTHE_HOME", str(tmp_path))
    monkeypatch.setattr("smythe_temporal.runtime.connection.LOOK_EVERY_S", 0.05)
    yield tmp_path
    kill_all_in(tmp_path)


async def test_a_command_says_that_its_server_has_moved_or_its_disk_is_full(
    own_home, monkeypatch, caplog
):
    async with connect(Settings.from_environment()):
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        await eventually(lambda: "is full" in caplog.text)
        (own_home / "server/other").write_text("1 0\n")
        (own_home / "server/other").replace(own_home / "server/ports")
        await eventually(lambda: "come back on port 1" in caplog.text)


@pytest.mark.slow
async def test_a_server_that_cannot_start_on_a_full_disk_says_so(own_home, monkeypatch):
    monkeypatch.setattr(embedded, "temporal_binary", lambda: "false")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    with pytest.raises(BadInput, match=r"The disk that holds .* is full"):
        await Swarm().runs_async()


@pytest.mark.slow
async def test_plain_history_is_scrubbed_while_the_server_runs(own_home):
    def holding():
        # In a child: closing the file here would drop this process's SQLite locks on it.
        return subprocess.run(["grep", "-rla", SECRET, own_home / "server"], capture_output=True)

    async with connect(Settings.from_environment()) as connection:
        (lease := embedded.join(own_home / "server")).stand()
        await finish(Swarm(), graph(DEAL[0]), id="r")
        await finish(Swarm(), graph(node("b")), id="kept")
        assert holding().stdout and await connection.seals.has_plain_history("r")
        await Eraser(connection).delete("r")
        assert not holding().stdout
        assert (await finish(Swarm(), graph(node("b")), id="kept")).output == "<b> done"
        lease.release()


@pytest.mark.slow
async def test_a_worker_with_another_store_leaves_the_run(
    swarm, sim, monkeypatch, tmp_path, run_id
):
    async with swarm.worker():
        work = graph(gate("ok"), node("z", ["ok"], sim={"pad": 5000}))
        handle = await swarm.start_async(work, id=run_id, detach=True)
        await waiting_at(handle, "ok")
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path))

    async def explained():
        return "SMYTHE_STORE" in ((await handle.status()).stalled or "") or sim.calls

    async with Swarm(task_queue=swarm.task_queue).worker():
        await handle.approve("ok")
        await eventually(explained)
    assert list(tmp_path.iterdir()) == [] and sim.calls == []
    async with swarm.worker():
        assert len((await asyncio.wait_for(handle.wait(), 60)).output) > 5000


async def test_a_worker_with_another_store_does_not_begin_an_uploaded_run(
    swarm, monkeypatch, tmp_path
):
    (lease := tmp_path / "lease.txt").write_text("A fictional lease.")
    handle = await swarm.start_async(graph(node("a")), docs={"lease.txt": lease}, detach=True)
    monkeypatch.setenv("SMYTHE_STORE", str(tmp_path / "other"))

    async def explained():
        return "a worker's store" in ((await handle.status()).stalled or "")

    async with Swarm(task_queue=swarm.task_queue).worker():
        await eventually(explained)
    assert not (tmp_path / "other").exists()
