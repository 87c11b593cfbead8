"""What goes wrong. Each fault lasts until its function returns."""

import asyncio
import signal
from contextlib import suppress

import psutil

PAST_THE_HEARTBEAT_S = 12


async def kill_worker(stage):
    stage.victim().kill()


async def kill_server(stage):
    for server in stage.product.servers():
        with suppress(psutil.NoSuchProcess):
            server.kill()
    await asyncio.sleep(2)


async def kill_both(stage):
    await asyncio.gather(kill_worker(stage), kill_server(stage))


async def freeze_worker(stage):
    victim = stage.victim()
    victim.send_signal(signal.SIGSTOP)
    await asyncio.sleep(PAST_THE_HEARTBEAT_S)
    victim.send_signal(signal.SIGCONT)


async def freeze_server(stage):
    servers = stage.product.servers()
    for change, pause in ((signal.SIGSTOP, PAST_THE_HEARTBEAT_S), (signal.SIGCONT, 0)):
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                server.send_signal(change)
        await asyncio.sleep(pause)


async def terminate_worker(stage):
    (victim := stage.victim()).terminate()
    await asyncio.to_thread(victim.wait, 120)


async def fill_the_store(stage):
    """Every write to a file fails, as on a full disk. Unlike permissions, this binds root too."""
    workers = [psutil.Process(each.pid) for each in stage.workers if each.poll() is None]
    for limit, pause in ((0, 2), (psutil.RLIM_INFINITY, 0)):
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))
        await asyncio.sleep(pause)


OF_PROCESSES = [
    kill_worker,
    kill_server,
    kill_both,
    freeze_worker,
    freeze_server,
    terminate_worker,
    fill_the_store,
]
THAT_LOSE_CALLS = [kill_worker, kill_both, freeze_worker]
"""Through any other fault, a worker keeps its calls."""
OF_THE_PROVIDER = {
    "http_429": {"fail": [429] * 99, "retry_after": "0.2"},
    "http_5xx": {"fail": [503] * 99, "retry_after": "0.2"},
    "broken_stream": {"cut": 99},
}
