"""A run that 0.1.1 begins, and that is upgraded on its way."""

import asyncio
import signal
import subprocess
import tarfile
from io import BytesIO

from smythe_temporal import Swarm
from smythe_temporal.runtime.connection import connect
from tests.chaos.operators import RUN, TENANT
from tests.formats.test_released import Release
from tests.runtime.test_upgrades import RELEASED
from tests.support.graphs import ROOT, eventually

ARCHIVE = ROOT / "tests/formats/v1_release_0_1_1.tar.xz"
STEPS_KEPT = 10


def is_in_this_clone():
    found = subprocess.run(["git", "cat-file", "-e", RELEASED], cwd=ROOT, capture_output=True)
    return found.returncode == 0


async def begin_and_upgrade(stage, run):
    """Starts the run with that release's own code, and stops all of that in mid-run."""
    product, random = stage.product, stage.random("upgrade")
    archive = subprocess.check_output(["git", "archive", RELEASED], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(source := product.folder / "0.1.1", filter="data")

    def start(product, *args, **env):
        own, product.env = product.env, product.env | env | {"PYTHONPATH": str(source)}
        process, product.env = product.start(*args), own
        return process

    if stage.fleet:
        start(product, *run, "--detach")
    stage.start_worker(*[] if stage.fleet else run, start=start)
    [worker], calls = stage.workers, random.randint(1, 16)
    await eventually(lambda: len(stage.provider.calls) >= calls or worker.poll() is not None, 600)
    assert worker.poll() is None, worker.log()
    stage.faults["upgrade_from_0_1_1"] += 1
    if random.random() < 0.5:
        worker.send_signal(signal.SIGTERM if stage.fleet else signal.SIGINT)
        await asyncio.to_thread(worker.wait, 600)
    stage.kill(worker)
    product.crash()


async def go_on_from_the_archive(stage):
    """Starts from the first steps of a history that the release recorded. Returns their cost."""
    with tarfile.open(ARCHIVE) as files:
        files.extractall(folder := stage.product.folder / "0.1.1", filter="data")
    async with connect((swarm := Swarm()).settings) as connection:
        release = Release(folder, connection)
        events = release.histories("completed")[0]
        ends = [
            x.event_id for x in events if x.HasField("activity_task_completed_event_attributes")
        ]
        cut = await release.read("completed", events[: ends[STEPS_KEPT]])
        for step in cut.in_flight:
            del cut.steps[step.event_id]
        carry = cut.settled()
        carry.journal.plan.tenant, carry.journal.plan.budget_usd = TENANT, stage.operator.budget
        await release.go_on(swarm, "completed", carry, RUN)
    return float(carry.journal.cost_usd)
