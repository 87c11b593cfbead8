"""Real MCP servers for tests, and the specs that reach them."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smythe_temporal.spec.tools import MCPServerSpec

LEDGER_SCRIPT = str(Path(__file__).with_name("ledger.py"))
BARE_SCRIPT = str(Path(__file__).with_name("bare.py"))
TOKEN = "s3cret-t0ken/of+the-ledger"


def stdio_ledger(ledger: Path, name: str = "ledger", **keys) -> MCPServerSpec:
    args = (LEDGER_SCRIPT, str(ledger))
    return MCPServerSpec(name=name, command=sys.executable, args=args, **keys)


def bare(*tools: str, name: str = "bare", **keys) -> MCPServerSpec:
    return MCPServerSpec(name=name, command=sys.executable, args=(BARE_SCRIPT, *tools), **keys)


@contextmanager
def http_ledger(ledger: Path, port: int = 0, legacy: bool = False) -> Iterator[MCPServerSpec]:
    """The spec works once LEDGER_TOKEN is set to `TOKEN`."""
    command = [sys.executable, LEDGER_SCRIPT, str(ledger), str(port)]
    env = {**os.environ, "LEDGER_TOKEN": TOKEN, "LEDGER_LEGACY": "1" * legacy}
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
            yield MCPServerSpec(name="ledger", url=url, env_passthrough="LEDGER_TOKEN")
        finally:
            process.kill()


def lines(ledger: Path) -> list[str]:
    return ledger.read_text("utf-8").splitlines() if ledger.exists() else []
