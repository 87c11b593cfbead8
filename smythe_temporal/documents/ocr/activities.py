"""Reads a run's scanned pages, a few to a step, so that a crash repeats little."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import islice

from pydantic import TypeAdapter

from smythe_temporal.documents.activities import Batch, load_batch
from smythe_temporal.documents.ocr.spec import AddRecognised, Recognise, Recognised, ScannedPage
from smythe_temporal.documents.spec import Batches
from smythe_temporal.spec.base import digest
from smythe_temporal.spec.journal import Outcome
from smythe_temporal.spec.request import Reuse
from smythe_temporal.spec.values import Ref
from smythe_temporal.storage.errors import StoreError
from smythe_temporal.worker.call import Call, succeeded


async def recognise(call: Call, step: Recognise) -> Outcome:
    """Reads the step's pages, or takes them from the run that is being reused."""
    from smythe_temporal.documents.ocr.tesseract import language

    wanted = (await call.cached(step.batch, _scans))[step.start : step.end]
    keys = [digest(file.ref, number, language()) for file, number in wanted]
    earlier = [await _reused(call, step.reuse, key) if step.reuse else None for key in keys]
    new = iter(await _read(call, [e for e, page in zip(wanted, earlier, strict=True) if not page]))
    pages = _pages().dump_json([page or next(new) for page in earlier], exclude_defaults=True)
    return succeeded(Recognised(pages=await call.values.put(pages), keys=keys))


async def add_recognised(call: Call, step: AddRecognised) -> Outcome:
    """Puts the pages that OCR has read into the documents of their batch."""
    from smythe_temporal.documents.ocr.pages import completed

    batch = await load_batch(call, step.batch)
    stored = [await call.values.get(each.ref) for each in step.pages]

    def complete() -> bytes:
        pages = (page for each in stored for page in _pages().validate_json(each))
        documents = [completed(d, list(islice(pages, len(d.scans)))) for d in batch.documents]
        return Batch(version=1, documents=documents).model_dump_json(exclude_defaults=True).encode()

    return succeeded(Batches(batches=[await call.values.put(await asyncio.to_thread(complete))]))


def _scans(stored: bytes) -> list[tuple[Ref, int]]:
    batch = Batch.model_validate_json(stored)
    return [(batch.files[each.name], number) for each in batch.documents for number in each.scans]


async def _read(call: Call, wanted: list[tuple[Ref, int]]) -> list[ScannedPage]:
    """A file is fetched only once a thread is free, so steps that wait hold no memory."""
    from smythe_temporal.documents.ocr.pages import read_page

    loop = asyncio.get_running_loop()

    @lru_cache(maxsize=1)
    def fetch(file: str) -> bytes:
        return asyncio.run_coroutine_threadsafe(call.values.get(file), loop).result()

    def read() -> list[ScannedPage]:
        return [read_page(fetch(file.ref), number) for file, number in wanted if not call.stopped]

    return await loop.run_in_executor(_threads(), read) if wanted else []


async def _reused(call: Call, reuse: Reuse, key: str) -> ScannedPage | None:
    for result in (await call.cached(reuse.index, json.loads)).get(key, {}).values():
        earlier = Recognised.model_validate(result)
        try:
            stored = await call.site.store.of(reuse.run).get(earlier.pages.ref)
        except StoreError:
            return None  # the old run has been deleted since
        page = _pages().validate_json(stored)[earlier.keys.index(key)]
        return page if page.is_settled else None
    return None


@cache
def _pages() -> TypeAdapter[list[ScannedPage]]:
    return TypeAdapter(list[ScannedPage])


@cache
def _threads() -> ThreadPoolExecutor:
    from smythe_temporal.documents.ocr.pages import AT_ONCE

    return ThreadPoolExecutor(AT_ONCE, "smythe-ocr")
