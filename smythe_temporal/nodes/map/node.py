"""One child node for each item, then their results in input order, collected or reduced."""

from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.agent.briefing import WORTH_CACHING_BYTES, fixed_parts
from smythe_temporal.nodes.map.reducing import is_reducer, reduce, room_for_inputs
from smythe_temporal.nodes.map.spec import Collect, Item, Items, Result, Split
from smythe_temporal.spec.gaps import ancestors, node_gaps
from smythe_temporal.spec.journal import Note
from smythe_temporal.spec.node import DOCS, ITEM, Node, walk
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.steps import bytes_in
from smythe_temporal.spec.values import Input

PIECE_BYTES = 100_000
"""Of a document. A model that is given more overlooks more."""
FAILURES_LISTED = 200


async def run(context: Context) -> Done:
    node = context.node
    sources = (
        context.outputs_of(node.over) if isinstance(node.over, str) and node.over != DOCS else []
    )
    shared = [each for each in context.inputs if each not in sources]
    items: Items | None = None

    async def attempt() -> Done:
        nonlocal items
        items = items or await _split(context, sources, shared)
        if node.each:
            _note_files(context, items.items)
            await _run_items(context, node.each, items.items, shared)
        results = [_result(context, item) for item in items.items]
        failed = [result.error for result in results if result.error]
        if failed and node.retries and context.has_attempts_left and not _has_delivered(context):
            raise NodeFailure(f"{len(failed)} items failed. The first: {failed[0]}")
        if results and all(result.error for result in results):
            raise NodeFailure(f"Every item failed. The first: {results[0].error}")
        if not node.reduce:
            results += [Result(name=name, error=why) for name, why in items.unread.items()]
            _add_inner_gaps(context, items.items, results)
            as_rows = bool(node.each and node.each.output_schema)
            collect = Collect(results=results, as_rows=as_rows, partly_read=items.partly_read)
            return Done((await context.step(_collect_key(context), collect)).text)
        return await _reduced(context, node.reduce, items.items, results, shared)

    return await context.attempts(attempt)


async def _split(context: Context, sources: list[Input], shared: list[Input]) -> Items:
    node = context.node
    if any(each.text is None for each in sources):
        raise NodeFailure(f"Its list is missing, since {node.over!r} was skipped.", permanent=True)
    readers = [each for each in walk(node.children[:1]) if each.model]
    room = min((room_for_inputs(context, each, shared) for each in readers), default=PIECE_BYTES)
    request = Split(
        room=context.room if node.over == DOCS else None,
        texts=[each.text or "" for each in sources if not context.run.live.is_a_remark(each)],
        listed=node.over if isinstance(node.over, list) else None,
        max_bytes=min(room, PIECE_BYTES),
    )
    return await context.step("split", request)


def _note_files(context: Context, items: list[Item]) -> None:
    """From here on, a file counts as read only once its items have finished."""
    live = context.run.live
    files = {f"{context.path}/{item.id}": item.name for item in items if item.name}
    if any(live.journal.node(path).file != file for path, file in files.items()):
        live.note(Note(files=files))


async def _run_items(context: Context, each: Node, items: list[Item], shared: list[Input]) -> None:
    # Calls that start together would each write the shared prefix to the cache, and none read it.
    alone = 1 if _prefix_bytes(context, each, shared) >= WORTH_CACHING_BYTES else 0
    for batch in filter(None, (items[:alone], items[alone:])):
        nodes = [each.model_copy(update={"id": item.id}) for item in batch]
        values = {item.id: {ITEM: item.text} for item in batch}
        await context.expand(nodes, shared, values, again=not _has_delivered(context))


def _has_delivered(context: Context) -> bool:
    """Whether a reducer has answered, which would have to be asked again for a late item."""
    records, prefix = context.run.live.journal.nodes, f"{context.path}/"
    reducers = (r for path, r in records.items() if path.startswith(prefix) and is_reducer(path))
    return bool(context.node.reduce) and any(
        r.finished or r.feedback or any(each.status == "ok" for each in r.steps.values())
        for r in reducers
    )


def _collect_key(context: Context) -> str:
    """A map that is opened again, for a changed item, must not take what it collected before."""
    before = sum("/collect" in key for key in context.record.steps)
    return f"collect{before}" if before and context.record.output is not None else "collect"


def _prefix_bytes(context: Context, each: Node, shared: list[Input]) -> int:
    prefix = fixed_parts(context, each, each.label.partition("${item}")[0])
    return sum(map(bytes_in, [*prefix, *shared])) if each.model else 0


def _result(context: Context, item: Item) -> Result:
    name, text = item.name or item.id, None if item.name else item.text
    if not context.node.each:
        return Result(name=name, texts=[item.text])
    live, path = context.run.live, f"{context.path}/{item.id}"
    record = live.journal.nodes[path]
    outputs = [each.text for each in live.outputs_of([path]) if each.text is not None]
    error = None if outputs else record.error or "It has no output."
    return Result(name=name, item=text, texts=outputs, error=error)


def _add_inner_gaps(context: Context, items: list[Item], results: list[Result]) -> None:
    """An item that went on without one of its own nodes must not pass for a whole answer."""
    places = {f"{context.path}/{item.id}": place for place, item in enumerate(items)}
    for gap in node_gaps(context.run.live.journal.nodes):
        for place in (places[path] for path in ancestors(gap.name) if path in places):
            results[place] = results[place].model_copy(update={"error": str(gap)})


async def _reduced(
    context: Context, reducer: Node, items: list[Item], results: list[Result], shared: list[Input]
) -> Done:
    paths = [f"{context.path}/{item.id}" for item in items]
    if context.node.each:
        inputs = context.run.live.outputs_of(paths)
    else:
        inputs = [
            Input(source=path, text=item.text) for path, item in zip(paths, items, strict=True)
        ]
    outputs = await reduce(context, reducer, inputs, shared)
    failed = {item.id: "" for item, result in zip(items, results, strict=True) if result.error}
    heading = f"{len(failed)} of {len(items)} items failed, and are missing from the result:"
    return Done(listing(heading, failed, FAILURES_LISTED) or None, hands_on=outputs)
