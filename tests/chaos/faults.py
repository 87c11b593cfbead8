"""What goes wrong with processes, and between operators. A fault lasts until it returns."""

import asyncio
import signal
from contextlib import suppress

import psutil

from tests.chaos.everything import PAST_THE_HEARTBEAT_S

PAST_ALL_SILENCE_S = 20
"""Temporal gives a step up after 10 s, and its receipt waits 6 s more for word from its worker."""


async def kill_worker(stage):
    stage.kill(stage.victim())


async def kill_server(stage):
    _signal(stage.product.servers(), signal.SIGKILL)
    await asyncio.sleep(2)


async def kill_both(stage):
    await asyncio.gather(kill_worker(stage), kill_server(stage))


async def freeze_worker(stage):
    with stage.standstill():
        await _freeze([stage.victim()], PAST_ALL_SILENCE_S)


async def freeze_server(stage):
    await _freeze(stage.product.servers(), PAST_THE_HEARTBEAT_S)


async def terminate_worker(stage):
    _signal([stage.victim()], signal.SIGTERM)
    await asyncio.sleep(2)


async def fill_the_store(stage):
    """Every write to a file fails, as on a full disk. Unlike permissions, this binds root too."""
    workers = stage.live_workers
    with stage.standstill():
        for limit, pause in ((0, 2), (psutil.RLIM_INFINITY, 0)):
            for worker in workers:
                with suppress(psutil.NoSuchProcess):
                    limits = limit, psutil.RLIM_INFINITY
                    psutil.Process(worker.pid).rlimit(psutil.RLIMIT_FSIZE, limits)
            await asyncio.sleep(pause)


async def _freeze(processes, seconds):
    _signal(processes, signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        _signal(processes, signal.SIGCONT)


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            process.send_signal(number)


async def cancel_races_resume(stage):
    operator = stage.operator
    await asyncio.gather(operator.cancel(), operator.resume())


async def cancel_races_pause(stage):
    operator = stage.operator
    await asyncio.gather(operator.cancel(), operator.post("pause"), operator.cancel())


async def pause_races_resume(stage):
    operator = stage.operator
    await asyncio.gather(operator.post("pause"), operator.resume(), operator.post("pause"))


OF_PROCESSES = [
    kill_worker,
    kill_server,
    kill_both,
    freeze_worker,
    freeze_server,
    terminate_worker,
    fill_the_store,
]
OF_OPERATORS = [cancel_races_resume, cancel_races_pause, pause_races_resume, pause_races_resume]
"""Decisions, events and resumes race where the operator has cause to send one."""
OF_TOOLS = ["code_ends_its_process", "code_blocks_its_thread"]
OF_ASYNC_CODE = ["code_ends_its_process", "code_blocks_the_loop", *["code_raises_system_exit"] * 2]
