import json
import subprocess
import sys

import pytest

from tests.support.graphs import ROOT


@pytest.mark.slow
def test_the_promises_hold_attached_and_on_two_workers():
    command = [sys.executable, "-m", "tests.chaos", "15"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    totals = json.loads(printed.splitlines()[-1])
    assert totals["runs"] >= 2 and totals["faults"] >= 15
