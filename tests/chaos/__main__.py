"""Runs under random faults until there have been enough: python -m tests.chaos FAULTS [SEED]

It prints a line of JSON for each run and one of totals, and exits 1 if a promise was broken.
"""

import asyncio
import json
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from functools import cache
from itertools import count
from pathlib import Path

from tests.chaos.promises import repeats
from tests.chaos.stage import Stage


def play(seed, most_faults=0, undisturbed=None, **setting):
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{seed}-"))
    stage = Stage(folder, seed, most_faults, **setting)
    try:
        asyncio.run(stage.play(undisturbed))
    except TimeoutError:
        stage.broken.append("none known: it was still at work when its time ran out")
    if stage.broken:
        print(f"The logs of seed {seed} are in {folder}", file=sys.stderr, flush=True)
    else:
        shutil.rmtree(folder)
    return stage


@cache
def undisturbed(upgrade):
    stage = play(0, upgrade=upgrade)
    assert not stage.broken, stage.broken
    return stage


def main(wanted, first_seed=1):
    totals = Counter()
    for seed in count(first_seed):
        setting = {"fleet": seed % 2 == 1, "upgrade": seed % 5 == 2, "batch": seed % 5 in (1, 4)}
        usual, started = undisturbed(setting["upgrade"]), time.monotonic()
        stage = play(seed, wanted - totals["faults"], usual, **setting)
        counts = {
            "runs": 1,
            "faults": stage.faults.total(),
            "seconds": round(time.monotonic() - started),
            "model calls": len(stage.provider.calls),
            "batches": len(stage.provider.batches),
            "answered calls repeated": len(repeats(stage)),
            "side effects repeated": sum(len(times) - 1 for times in stage.effects.values()),
            "resumes": stage.operator.resumes,
            "broken promises": len(stage.broken),
            **stage.faults,
        }
        totals.update(counts)
        print(json.dumps({"seed": seed, **setting, "broken": stage.broken, **counts}), flush=True)
        if totals["faults"] >= wanted:
            break
    print(json.dumps(totals))
    return bool(totals["broken promises"])


signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it ends what it has started
sys.exit(main(*map(int, sys.argv[1:])))
