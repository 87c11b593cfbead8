"""A worker that stands still is not taken for dead, so its calls are not paid for again."""

import os
import signal
import time

import pytest
from temporalio.testing import ActivityEnvironment

from smythe_temporal.runtime.presence import HomePresence
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.worker import receipts
from tests.support.graphs import node, until


def test_only_a_silent_worker_that_holds_its_lock_stands_still(tmp_path):
    frozen, other = HomePresence(tmp_path), HomePresence(tmp_path)
    frozen.show("frozen")
    assert not other.stands_still("frozen") and not other.stands_still("unknown")
    (tmp_path / "dead").touch()
    for path in tmp_path.iterdir():
        os.utime(path, (0, 0))
    assert other.stands_still("frozen") and not other.stands_still("dead")
    other.show("other")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["frozen", "other"]
    frozen.close()
    other.close()
    assert not list(tmp_path.iterdir())


@pytest.fixture
async def recover(connection, tmp_path, run_id):
    """Recovers a call of another worker, which has yet to list it."""
    values, environment = connection.store.of(run_id), ActivityEnvironment(connection.client)
    first, second = (receipts.Receipts(HomePresence(tmp_path)) for _ in "ab")
    await environment.run(first.begin, values, "name")
    yield lambda **options: environment.run(second.recover, values, "name", **options)
    first.close()


async def test_the_wait_for_a_frozen_worker_has_an_end(recover, tmp_path, monkeypatch):
    monkeypatch.setattr(receipts, "FROZEN_S", receipts.POLL_S)
    os.utime(next(tmp_path.iterdir()), (0, 0))
    named = []
    assert await recover(on_frozen=named.append) == Outcome.cut_off()
    assert named[0].startswith(str(os.getpid()))


async def test_time_for_which_the_one_who_waits_stood_still_is_no_silence(recover, monkeypatch):
    monkeypatch.setattr(receipts, "SILENCE_S", 0.2)
    monkeypatch.setattr(receipts, "POLL_S", 0.01)
    looks = []
    await recover(on_frozen=lambda _: looks.append(None if looks else time.sleep(0.3)))
    assert len(looks) >= 20


@pytest.mark.slow
def test_a_frozen_workers_call_is_waited_for_and_status_names_it(app, sim):
    frozen = app.worker()
    app.ok("run", app.graph([node("a", sim={"hold": 0})]), "--id", "r", "--detach")
    until(lambda: sim.calls)
    frozen.send_signal(signal.SIGSTOP)
    sim.release()
    app.worker()
    until(lambda: f"the worker {frozen.pid}@" in (app.json("status", "r")["stalled"] or ""))
    time.sleep(receipts.SILENCE_S + 1)
    frozen.send_signal(signal.SIGCONT)
    state = app.json("resume", "r")
    assert (state["output"], len(sim.calls), state["unconfirmed_usd"]) == ("<a> done", 1, 0)
