"""What `--batch` saves, by the simulator's books: python -m benchmarks.batches CONTRACTS_FOLDER"""

import json
import re
import sys
import tempfile
import time
import zlib
from pathlib import Path

from tests.support.analyst import INVENTED, documents_in, true_citation
from tests.support.batches import BatchSimulator
from tests.support.product import Product
from tests.support.simulator import text_of, turn_of

TARGET = 0.52


def reviewer(request: dict) -> dict:
    """Quotes what it reads. One reading in five invents a quote, and mends it if told."""
    first = text_of(request["messages"][0])
    if "List each agreement that" in first:
        return {"id": "grouping", "say": json.dumps({"groups": []})}
    if "This is the start of a document" in first:
        paper = {"title": "Agreement", "parties": "Two firms", "dated": "2020", "amends": ""}
        return {"id": "first look", "say": json.dumps(paper)}
    columns = re.findall(r"(?m)^- (\w+):", first.partition("The questions:")[2])
    if "Part 1 answered" in first:
        quote = re.search(r'\[[^\[\]\n]+: \\?"[A-Za-z ]+\\?"\]', first)[0].replace('\\"', '"')
        answer = {"quote": quote, "value": "What the first part says."}
        return {"id": "settling", "say": json.dumps(dict.fromkeys(columns, answer))}
    name, body = documents_in(first)[0]
    mark, is_mending = zlib.crc32(body.encode()), bool(turn_of(request))
    invents = mark % 5 == 0 and not is_mending
    quote = f'[{name}: "{INVENTED}"]' if invents else true_citation(name, body)
    answer = {"quote": quote, "value": f"Clause {mark % 100} says so." if quote else None}
    say = json.dumps(dict.fromkeys(columns, answer))
    return {"id": "mending" if is_mending else "reading", "say": say}


class Uncached(BatchSimulator):
    """It bills every request in full."""

    async def _answer(self, request: dict) -> tuple:
        text = json.dumps(request).replace('"cache_control":', '"ignored":')
        return await super()._answer(json.loads(text))


def measure(contracts: Path, *options: str) -> tuple[float, str]:
    """Returns the bill and the table."""
    simulator, started = Uncached(), time.monotonic()
    simulator.brain = reviewer
    with tempfile.TemporaryDirectory() as folder:
        product = Product(Path(folder), simulator)
        try:
            run = product.json("run", "contract-review", "--docs", contracts, *options, seconds=900)
        finally:
            product.crash()
            simulator.close()
    assert abs(run["cost_usd"] - simulator.billed_usd) < 1e-9 and not run["gaps"]
    print(
        f"{' '.join(options) or 'live'}: ${simulator.billed_usd:.4f} for {dict(simulator.counts)}, "
        f"batches of {simulator.sizes}, {time.monotonic() - started:.0f} s"
    )
    return simulator.billed_usd, run["output"]


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    (live, table), (batched, same_table) = measure(folder), measure(folder, "--batch")
    assert table == same_table
    print(f"With --batch it cost {batched / live:.1%}. The target is {TARGET:.0%}.")
    sys.exit(batched > TARGET * live)
