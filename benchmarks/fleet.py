"""What encryption and telemetry add to a step: python -m benchmarks.fleet

Each setting runs a fan-out of offline calls in a new process, on the embedded server. The figure
is that process's CPU time a step, so the server's and the collector's are not in it.
"""

import base64
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from tests.support.otlp import Receiver
from tests.support.product import FOREIGN

STEPS, ROUNDS = 500, 3


def measure() -> float:
    from smythe_temporal import ExecutionGraph, Node, Swarm

    def fan_out(width: int) -> None:
        nodes = [Node(id=f"n{number}") for number in range(width)]
        Swarm(model="offline", max_concurrency=64).execute(ExecutionGraph(nodes=nodes))

    fan_out(5)
    start = time.process_time()
    fan_out(STEPS)
    return (time.process_time() - start) / STEPS * 1000


def main() -> None:
    receiver = Receiver()
    settings = {
        "plain": {},
        "encrypted": {"SMYTHE_ENCRYPTION_KEY": base64.b64encode(os.urandom(32)).decode()},
        "telemetry": {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url},
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    figures: dict[str, list[float]] = {name: [] for name in settings}
    with tempfile.TemporaryDirectory() as home:
        inherited |= {"SMYTHE_HOME": home, "TEMPORAL_CONFIG_FILE": f"{home}/none.toml"}
        for _ in range(ROUNDS):
            for name, variables in settings.items():
                command = [sys.executable, "-m", "benchmarks.fleet", "once"]
                printed = subprocess.check_output(command, env=inherited | variables)
                figures[name].append(float(printed))
    for name, each in figures.items():
        print(f"{name:<10} {median(each):.1f} ms of CPU a step ({min(each):.1f}-{max(each):.1f})")


if __name__ == "__main__":
    print(measure()) if sys.argv[1:] else main()
