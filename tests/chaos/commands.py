"""The product's commands, each a process of its own, forked from one that has done the imports."""

import asyncio
import multiprocessing
import os
import sys
from itertools import count

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "anthropic.resources.messages",
        "sqlalchemy.dialects.sqlite",
        "smythe_temporal.cli",
        "smythe_temporal.client.erasing",
        "smythe_temporal.client.swarm",
        "smythe_temporal.memory.api",
        "smythe_temporal.providers.anthropic",
        "smythe_temporal.web.app",
        "genai_prices.data",
        __name__,
    ]
)
_numbers = count()


class Command:
    def __init__(self, product, *args, **env):
        self._log = product.folder / f"{next(_numbers):03}-{args[0]}.log"
        self._log.touch()
        given = ([*map(str, args)], product.env | env, product.folder, self._log)
        self._process = FORKS.Process(target=_main, args=given)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def log(self):
        return self._log.read_text("utf-8")

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    async def output(self):
        while self.poll() is None:
            await asyncio.sleep(0.1)
        return self.log()


def _main(args, env, folder, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["smythe-temporal", *args]
    from smythe_temporal.cli import main

    main()
