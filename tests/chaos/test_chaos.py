import json
import subprocess
import sys

import pytest

from tests.support.graphs import ROOT


@pytest.mark.slow
def test_the_promises_hold_in_batches_on_two_workers_and_through_an_upgrade():
    """The runs go side by side, since each spends most of its time waiting out its faults."""
    commands = [[sys.executable, "-m", "tests.chaos", "20", seed] for seed in "12"]
    runs = [subprocess.Popen(x, cwd=ROOT, text=True, stdout=subprocess.PIPE) for x in commands]
    for printed in [run.communicate()[0] for run in runs]:
        found = json.loads(printed.splitlines()[-1])
        assert found["broken promises"] == 0 and found["faults"] >= 20, printed
