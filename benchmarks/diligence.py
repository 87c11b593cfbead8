"""The diligence graph over 60 and 600 contracts: python -m benchmarks.diligence CONTRACTS_FOLDER"""

import os
import sys
import tempfile
import time
from pathlib import Path

from tests.support.analyst import careful_analyst
from tests.support.product import Product
from tests.support.simulator import Simulator


def write_room(contracts: Path, room: Path, copies: int) -> None:
    """Each copy has other digits, so that no two files or prompts are the same."""
    room.mkdir()
    for copy in range(copies):
        digits = str.maketrans("0123456789", ("0123456789" * 2)[copy : copy + 10])
        for file in contracts.iterdir():
            text = f"Copy {copy}\n" + file.read_text("utf-8").translate(digits)
            (room / f"{copy} {file.name}").write_text(text, "utf-8")


def measure(contracts: Path, folder: Path, copies: int) -> float:
    write_room(contracts, folder / "room", copies)
    simulator = Simulator()
    simulator.brain = careful_analyst
    product, started = Product(folder, simulator), time.monotonic()
    product.env["SMYTHE_RERANK"] = "off"  # or the first search would wait for a download
    options = ["--docs", "room", "--input", "company=A", "--budget", "none", "--yes"]
    try:
        run = product.start("run", "diligence", *options)
        _, status, usage = os.wait4(run.pid, 0)
        seconds = time.monotonic() - started
        assert status == 0, run.log()[-2000:]
    finally:
        product.crash()
        simulator.close()
    files, megabytes = len(list((folder / "room").iterdir())), usage.ru_maxrss / 1024
    print(f"{files} documents: {seconds:.1f} s, {len(simulator.calls)} calls, {megabytes:.0f} MB")
    return seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        few, many = (measure(Path(sys.argv[1]), Path(f), n) for f, n in ((small, 1), (large, 10)))
    print(f"Ten times the documents took {many / few:.1f} times as long")
