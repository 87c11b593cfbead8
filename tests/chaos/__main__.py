"""Runs under random faults until there have been enough: python -m tests.chaos FAULTS [SEED]"""

import asyncio
import json
import random
import shutil
import sys
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from tests.chaos.stage import Stage

FAULTS_PER_RUN = 14


def play(seed, fleet, most_faults, undisturbed=None):
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Seed {seed}, in {folder}, which is kept if it fails", file=sys.stderr, flush=True)
    stage = Stage(folder, random.Random(seed), fleet, most_faults)
    state = asyncio.run(stage.play())
    costs = stage.judge(state, undisturbed or state)
    shutil.rmtree(folder)
    return state, stage.faults, costs


def main(wanted, first_seed=1):
    undisturbed, _, _ = play(0, fleet=False, most_faults=0)
    faults, totals = Counter(), Counter()
    for seed in count(first_seed):
        _, met, costs = play(seed, seed % 2, FAULTS_PER_RUN, undisturbed)
        faults.update(met)
        totals.update({"runs": 1, "faults": met.total(), **costs})
        print(json.dumps({**totals, **faults}), flush=True)
        if faults.total() >= wanted:
            return


main(*map(int, sys.argv[1:]))
