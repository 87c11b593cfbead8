"""Has the scanned pages of a run's documents read, in parallel steps."""

from typing import Any

from smythe_temporal.documents.ocr.spec import PAGES_PER_STEP, AddRecognised, Recognise
from smythe_temporal.documents.spec import Batches
from smythe_temporal.engine.context import Context
from smythe_temporal.engine.together import together
from smythe_temporal.spec.values import Ref


async def with_ocr(context: Context[Any], read: list[Batches]) -> list[Batches]:
    """Returns the batches that were read, with the text of their scanned pages added."""
    total, done = sum(each.scans for each in read), 0

    def count(pages: int) -> None:
        nonlocal done
        done += pages
        context.show_progress(f"OCR: {done:,} of {total:,} pages")

    async def recognise(number: int, start: int) -> Ref:
        [batch], end = read[number].batches, min(start + PAGES_PER_STEP, read[number].scans)
        step = Recognise(batch=batch, start=start, end=end, reuse=context.plan.reuse)
        recognised = await context.step(f"ocr{number}/p{start}", step)
        count(end - start)
        return recognised.pages

    async def complete(number: int, each: Batches) -> Batches:
        if not each.scans:
            return each
        starts = range(0, each.scans, PAGES_PER_STEP)
        pages = await together(recognise(number, start) for start in starts)
        return await context.step(f"ocr{number}", AddRecognised(batch=each.batches[0], pages=pages))

    if not total:
        return read
    count(0)
    return await together(complete(*each) for each in enumerate(read))
