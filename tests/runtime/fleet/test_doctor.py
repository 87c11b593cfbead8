import asyncio
import base64
import os
import urllib.request

import pytest

from smythe_temporal import Swarm
from smythe_temporal.client.doctor import examine
from smythe_temporal.client.workers import has_exited
from smythe_temporal.runtime.connection import this_home
from smythe_temporal.runtime.worker import answering_probes
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.keys import Keyring
from tests.support.graphs import eventually, finish, graph, node
from tests.support.product import free_port

OLD, NEW = (base64.b64encode(os.urandom(32)).decode() for _ in range(2))


@pytest.fixture
def doctor(home, run_id, monkeypatch):
    async def findings(**variables):
        with monkeypatch.context() as changed:
            for name, value in variables.items():
                changed.setenv(name, value)
            swarm = Swarm()
            found = examine(swarm.settings, swarm.toolbox.models, run_id)
            return {each.check: f"{each.level}: {each.text}" async for each in found}

    return findings


async def polled(doctor):
    async def seen():
        return ": 0. Tasks" not in (await doctor())["workers"]

    await eventually(seen)


@pytest.mark.slow
def test_a_new_home_passes_and_is_left_private_and_empty(app, sim):
    found = {each["check"]: each["level"] for each in app.json("doctor")}
    checks = ["store", "database", "telemetry", "model", "temporal", "keys"]
    assert found == dict.fromkeys(checks, "ok") | {"workers": "warning"}
    assert not [path for path in (app.home / "values").rglob("*") if path.is_file()]
    assert app.home.stat().st_mode & 0o077 == 0 and not sim.calls


@pytest.mark.slow
def test_each_fault_is_told_at_once_and_no_secret_is(app):
    down = f"127.0.0.1:{free_port()}"
    app.env |= {
        "TEMPORAL_ADDRESS": down,
        "SMYTHE_DATABASE": f"postgresql://me:hunter2@{down}/x",
        "SMYTHE_STORE": "/dev/null/values",
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{down}",
        "OTEL_EXPORTER_OTLP_TIMEOUT": "0.2",
        "ANTHROPIC_API_KEY": "",
    }
    done = app.call("doctor")
    assert done.returncode == 1 and "hunter2" not in done.stdout + done.stderr
    assert [line.split()[:2] for line in done.stdout.splitlines()] == [
        ["failed", "store"],
        ["failed", "database"],
        ["failed", "telemetry"],
        ["warning", "model"],
        ["failed", "temporal"],
        ["skipped", "keys"],
        ["skipped", "workers"],
    ]


async def test_a_bad_key_is_told_once(doctor):
    found = await doctor(SMYTHE_ENCRYPTION_KEY="hunter2")
    assert [check for check, text in found.items() if "openssl rand" in text] == ["store"]
    assert found["temporal"].startswith("skipped")


async def test_a_key_that_runs_still_need_is_named(doctor, monkeypatch):
    monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", OLD)
    await finish(Swarm(), graph(node("a")))
    wanted = Keyring(OLD).ids[0]

    async def named():  # Temporal's list lags behind its runs
        return f"with the key {wanted}" in (await doctor(SMYTHE_ENCRYPTION_KEY=NEW))["keys"]

    await eventually(named)
    assert f"with the key {wanted}" not in (await doctor())["keys"]


async def test_a_worker_with_other_settings_is_found(doctor, run_id, monkeypatch, tmp_path):
    monkeypatch.setenv("SMYTHE_ENCRYPTION_KEY", f"{OLD},{NEW}")
    async with Swarm(task_queue=run_id).worker():
        await polled(doctor)
        rotating = await doctor(SMYTHE_ENCRYPTION_KEY=f"{NEW},{OLD}")
        assert rotating["workers"] == f"ok: Polling '{run_id}': 1. Tasks waiting: 0."
        for keys in ("", NEW):
            found = (await doctor(SMYTHE_ENCRYPTION_KEY=keys))["workers"]
            assert found.startswith(f"failed: {os.getpid()}") and "SMYTHE_ENCRYPTION_KEY" in found
        assert "another store" in (await doctor(SMYTHE_STORE=str(tmp_path)))["workers"]
    assert (await doctor())["workers"].startswith("warning: Polling"), "the worker has gone"


async def test_runs_that_no_worker_takes_are_a_failure(doctor, run_id):
    async def noticed():
        return (await doctor())["workers"].startswith("failed")

    await Swarm(task_queue=run_id).start_async(graph(node("a")), detach=True)
    await eventually(noticed)


async def test_steps_beyond_a_workers_slots_are_the_backlog(doctor, sim, run_id, monkeypatch):
    async def backlog():
        return (await doctor())["workers"].endswith("Tasks waiting: 3.")

    monkeypatch.setenv("SMYTHE_WORKER_SLOTS", "2")
    swarm = Swarm(task_queue=run_id)
    async with swarm.worker(drain_s=0):
        work = graph(*(node(id, sim={"hold": 0}) for id in "abcde"))
        handle = await swarm.start_async(work, detach=True)
        await eventually(lambda: len(sim.calls) == 2)
        await eventually(backlog)
        sim.release()
        assert (await handle.wait()).status == "completed"


async def test_probes_are_answered_only_while_polling():
    address = f"127.0.0.1:{free_port()}"
    async with answering_probes(address):
        answer = await asyncio.to_thread(urllib.request.urlopen, f"http://{address}/healthz")
        assert answer.read() == b"ok\n"
        with pytest.raises(BadInput, match="free HOST:PORT"):
            await answering_probes(address).__aenter__()
    with pytest.raises(OSError, match="refused"):
        urllib.request.urlopen(f"http://{address}/healthz")


async def test_a_webhook_that_would_stop_a_worker_is_a_failure(doctor):
    found = await doctor(SMYTHE_WEBHOOK_URL=f"http://127.0.0.1:{free_port()}")
    assert found["webhook"].startswith("failed") and "SMYTHE_WEBHOOK_SECRET" in found["webhook"]


def test_a_worker_of_this_home_is_known_to_have_exited(app, swarm):
    (process := app.start("--help")).wait()
    here = this_home(swarm.settings)
    identities = [f"{process.pid}{here}", f"{os.getpid()}{here}", f"{process.pid}@elsewhere"]
    assert [has_exited(swarm.settings, each) for each in identities] == [True, False, False]
