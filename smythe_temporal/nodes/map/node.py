"""One child node for each item, then their results in input order, collected or reduced."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from smythe_temporal.documents.workflow import room_of
from smythe_temporal.engine.context import Context, Done
from smythe_temporal.engine.failures import NodeFailure
from smythe_temporal.nodes.agent import prompts
from smythe_temporal.nodes.agent.briefing import fixed_parts
from smythe_temporal.nodes.agent.condensing import space_for_inputs
from smythe_temporal.nodes.agent.node import AgentNode
from smythe_temporal.nodes.map import questions
from smythe_temporal.nodes.map.reducing import REDUCER, is_reducer, reduce
from smythe_temporal.nodes.map.sampling import sampled
from smythe_temporal.nodes.map.sending_back import item_named
from smythe_temporal.nodes.map.spec import (
    FOLDER,
    Collect,
    Compare,
    Item,
    ItemResult,
    Items,
    Split,
    by_row,
    settler_id,
)
from smythe_temporal.nodes.spec import (
    DOCS,
    ITEM,
    ModelNode,
)
from smythe_temporal.spec.agents import AgentProfile
from smythe_temporal.spec.base import Names, digest
from smythe_temporal.spec.compiler import Compiler
from smythe_temporal.spec.errors import Mistake, Place
from smythe_temporal.spec.gaps import ancestors, node_gaps
from smythe_temporal.spec.journal import Discovery, NodeRecord
from smythe_temporal.spec.node import FailurePolicy, Node, Part, walk
from smythe_temporal.spec.prose import listing
from smythe_temporal.spec.validation import node_mistakes, unknown_inputs
from smythe_temporal.spec.values import Input, placeholders
from smythe_temporal.tables.spec import REMARKS, Columns, heading

PIECE_BYTES = 100_000
"""Of a document. A model that is given more overlooks more."""
FAILURES_LISTED = 200


class MapNode(Node):
    """One node runs for each item, and their results are collected in order, or reduced."""

    kind: Literal["map"]
    over: str | list[Any] | None = None
    """`docs`, a node whose output is a list, or a list written out."""
    each: Node | None = None
    """Runs once for each item, with `${item}` standing for it."""
    reduce: Node | None = None
    """Gets the items' results, in stages if they do not fit its model."""
    columns: Columns = {}
    """Questions that are asked of each document, by name. The output is then a table."""
    files: Names = []
    """Patterns, such as `contracts/**`, for the documents to read. All, when left out."""
    group_by: str | None = None
    """Reads files together, as one item: by `folder`, or as this node's output lists them."""
    first_chars: int | None = Field(default=None, ge=1000)
    """Reads only about this much of the start of each document, to tell what it is."""

    needs_slot = False
    reads_its_label = False

    @model_validator(mode="after")
    def _columns_have_a_reader(self) -> Self:
        if self.columns and not self.each:
            self.each = AgentNode(failure_policy=FailurePolicy.SKIP, max_retries=2)
        return self

    @property
    def reader(self) -> Node | None:
        """What runs for each item: `each`, with the questions of any columns."""
        return self.reader_of(self.columns)

    def reader_of(self, columns: Iterable[str]) -> Node | None:
        """Returns `each`, with the questions of these columns."""
        if self.columns and isinstance(self.each, AgentNode):
            return questions.reader(self.each, {name: self.columns[name] for name in columns})
        return self.each

    @property
    def templates(self) -> dict[str, Node]:
        return {key: node for key, node in (("each", self.each), ("reduce", self.reduce)) if node}

    @property
    def reads(self) -> str | None:
        if self.over == DOCS and self.group_by != FOLDER:
            return self.group_by
        return self.over if isinstance(self.over, str) and self.over != DOCS else None

    @property
    def remarks(self) -> list[str]:
        return [self.kind, *([f"over {self.over}"] if isinstance(self.over, str) else [])]

    def part(self, name: str, path: str, records: Mapping[str, NodeRecord]) -> Part | None:
        return item_named(name, path, records) if self.each else None

    def names_for(self, key: str) -> list[str]:
        return [ITEM] if key == "each" else []

    def hands_on(self, child: Node) -> bool:
        return self.reduce is not None and child.id == self.reduce.id

    def mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if self.over is None or not self.templates:
            yield Mistake(
                at, f"The map {self.id!r} needs `over`, and `each`, `columns` or `reduce`."
            )
        for key, template in self.templates.items():
            if template.depends_on:
                text = "has no siblings to depend on or review. Put `depends_on` on the map."
                yield Mistake((*at, key), f"`{key}` {text}")
            else:
                names = [*inputs, ITEM] if key == "each" else inputs
                yield from node_mistakes(template, names, (*at, key))
        if self.reduce and self.reduce.when:
            yield Mistake((*at, "reduce", "when"), "Put `when` on the map, or on its `each`.")
        if self.reduce and not isinstance(self.reduce, AgentNode):
            yield Mistake((*at, "reduce"), "`reduce` is an agent. Put other kinds after the map.")
        for key in ("columns", "files", "group_by", "first_chars"):
            if getattr(self, key) and self.over != DOCS:
                yield Mistake((*at, key), f"`{key}` is for documents. Add `over: docs`.")
        if self.columns:
            yield from self._column_mistakes(inputs, (*at, "columns"))

    def _column_mistakes(self, inputs: Collection[str], at: Place) -> Iterator[Mistake]:
        if self.reduce:
            yield Mistake(at, "`reduce` would replace the table. Put that agent after the map.")
        if self.first_chars:
            yield Mistake(at, "With `first_chars`, `not found` would be untrue. Remove it.")
        each = self.each
        if not isinstance(each, AgentNode) or each.output_schema or each.coverage or each.draws:
            yield Mistake(at, "With `columns`, `each` is an agent with no other form of output.")
        if each and each.when:
            yield Mistake(at, "With `when` on `each`, `not found` would be untrue. Use `files`.")
        taken = {heading(name) for name in REMARKS}
        for name, column in self.columns.items():
            if not name.strip() or {*"/=:"} & {*name} or heading(name) in taken:
                text = "is empty, is taken, or holds /, = or :. Rename it."
                yield Mistake((*at, name), f"The column's name {name!r} {text}")
            taken.add(heading(name))
            yield from unknown_inputs([column.ask], inputs, (*at, name))

    def compiled(self, compiler: Compiler) -> Self:
        own = {"each": _with_item(self.each)} if self.each else {}
        if self.columns and isinstance(each := own["each"], AgentNode):
            own["each"] = each.model_copy(update={"cite": each.cite or True})
        if self.reduce:
            named = {"id": REDUCER, "label": self.reduce.label or prompts.MERGE}
            own["reduce"] = self.reduce.model_copy(update=named)
        return self.model_copy(
            update={key: self.timed(each).compiled(compiler) for key, each in own.items()}
        )

    @property
    def needs_documents(self) -> bool:
        return self.over == DOCS

    @property
    def is_sampled(self) -> bool:
        """Whether a sample reads only some of its rows. What sorts the files must see them all."""
        return self.over == DOCS and not self.first_chars

    async def run(self, context: Context[Self]) -> Done:
        sources = context.outputs_of(self.reads) if self.reads else []
        shared = [each for each in context.inputs if each not in sources]
        items: Items | None = None

        async def attempt() -> Done:
            nonlocal items
            items = items or await _split(context, sources, shared)
            items = sampled(context, items) if self.is_sampled else items
            if self.each:
                _note_files(context, items)
                await _run_items(context, items.items, shared)
            kept = [x for x in items.items if not (self.each and context.child(x.id).is_left_out)]
            results = [_result(context, item) for item in kept]
            failed = [result.error for result in results if result.error]
            if (
                failed
                and self.retries
                and context.has_attempts_left
                and not _has_delivered(context)
            ):
                raise NodeFailure(f"{len(failed)} items failed. The first: {failed[0]}")
            if results and all(result.error for result in results):
                raise NodeFailure(f"Every item failed. The first: {results[0].error}")
            if not isinstance(self.reduce, AgentNode):
                _add_inner_gaps(context, kept, results)
                needed = items.model_copy(update={"items": kept})
                collect = Collect.of(
                    items,
                    results,
                    as_rows=_schema_of(self.each) is not None,
                    settled=await _settle(context, needed, results, shared),
                    room=room_of(context) if items.table else None,
                    earlier=items.table
                    and (context.record.output or context.record.earlier_output),
                    edits=[] if items.table else context.record.edits,
                )
                return Done((await context.step(_collect_key(context), collect)).text)
            return await _reduced(context, self.reduce, kept, results, shared)

        return await context.attempts(attempt)


class _Reused(Node):
    """Stands for an item whose cells all came from an earlier run, and can be sent back."""

    kind: Literal["reused"] = "reused"

    needs_slot = False

    async def run(self, context: Context[Self]) -> Done:
        return Done("{}")


def _schema_of(each: Node | None) -> dict[str, Any] | None:
    return each.output_schema or None if isinstance(each, ModelNode) else None


def _with_item(each: Node) -> Node:
    """An agent or a person whose texts never mention the item would otherwise not get it."""
    agent = each.agent if isinstance(each, AgentNode) else None
    texts = each.label + (agent.persona if isinstance(agent, AgentProfile) else "")
    gets_it = not each.reads_its_label or any(
        name.partition(".")[0] == ITEM for name in placeholders(texts)
    )
    return each if gets_it else each.model_copy(update={"label": f"{each.label}\n\n${{{ITEM}}}"})


async def _split(context: Context[MapNode], sources: list[Input], shared: list[Input]) -> Items:
    node = context.node
    if any(each.text is None for each in sources):
        raise NodeFailure(f"Its list is missing, since {node.reads!r} was skipped.", permanent=True)
    first = filter(None, [node.reader or node.reduce])
    readers = [each for each in walk(first) if isinstance(each, ModelNode) and each.model]
    space = min((space_for_inputs(context, each, shared) for each in readers), default=PIECE_BYTES)
    request = Split(
        room=room_of(context) if node.over == DOCS else None,
        # A verdict or a list of failures comes beside the work that its node hands on.
        texts=[each.text or "" for each in sources if not context.records[each.source].hands_on],
        listed=node.over if isinstance(node.over, list) else None,
        max_bytes=min(space, PIECE_BYTES),
        files=node.files,
        group_by=node.group_by,
        first_chars=node.first_chars,
        row_schema=_schema_of(node.each),
        columns=questions.as_stored(node.columns, context.values),
        basis=_basis(context, shared) if node.columns else "",
        reuse=context.plan.reuse if node.columns else None,
    )
    return await context.step("split", request)


def _basis(context: Context[MapNode], shared: list[Input]) -> str:
    """A hash of all that a cell rests on, but for its column and its row's documents."""
    each, plan = context.node.each, context.plan
    assert isinstance(each, AgentNode)
    agent = plan.agent(each.agent) if each.agent else None
    has_tools = agent and (agent.tools or agent.mcp_servers or agent.skills)
    if has_tools or each.docs or each.delegate or each.memory:
        return ""  # it may rest on anything, so only a reply to the same request is reused
    told = fixed_parts(plan, context.values, each, each.label)
    around = [(x.node.brief, x.record.feedback) for x in context.lineage]
    manner = each.model, each.effort, each.temperature, each.cite
    return digest(told, around, shared, manner, sorted(context.values.items()))[:16]


def _note_files(context: Context[MapNode], items: Items) -> None:
    """From here on, a file counts as read only once its items have finished."""
    files = {item.id: item.name for item in items.items if item.name}
    if any(context.child(id).file != file for id, file in files.items()):
        paths = {f"{context.path}/{id}": file for id, file in files.items()}
        groups = {path: items.groups[row] for path, row in paths.items() if row in items.groups}
        context.note(Discovery(files=paths, groups=groups))


async def _run_items(context: Context[MapNode], items: list[Item], shared: list[Input]) -> None:
    columns = context.node.columns

    @cache
    def reader(reused: tuple[str, ...]) -> Node:
        wanted = [name for name in columns if name not in reused]
        return ((wanted or not columns) and context.node.reader_of(wanted)) or _Reused()

    nodes = [
        # An item that a person has sent back is asked everything again.
        reader(() if context.child(x.id).feedback else x.reused).model_copy(update={"id": x.id})
        for x in items
    ]
    values = {item.id: {ITEM: item.text} for item in items}
    if nodes:
        await context.expand(
            nodes, shared, values, as_items=True, again=not _has_delivered(context)
        )


async def _settle(
    context: Context[MapNode], items: Items, results: list[ItemResult], shared: list[Input]
) -> list[ItemResult]:
    """Makes one more call for each row whose pieces disagree, and returns what those gave."""
    rows = {name: pieces for name, pieces in by_row(items.items).items() if pieces[1:]}
    each, room = context.node.reader, room_of(context)
    if not (rows and room and isinstance(each, ModelNode) and (items.table or items.row_schema)):
        return []
    request = Compare(
        results=[result for result in results if result.name in rows],
        room=room,
        table=items.table,
        row_schema=items.row_schema,
        groups={name: items.groups[name] for name in rows if name in items.groups},
        max_bytes=space_for_inputs(context, questions.settler(each, context.plan, []), shared),
    )
    # An item that is run again may answer otherwise, and must then be compared again.
    found = await context.step(f"compare{int(digest(request.results)[:8], 16)}", request)
    nodes, settling = [], []
    for dispute in found.disputes:
        pieces = rows[dispute.name]
        comments = context.child(pieces[0].id).feedback
        id = settler_id(pieces[0].id, [_result(context, piece) for piece in pieces], comments)
        asked = context.node.reader_of(dispute.keys)
        assert isinstance(asked, ModelNode)
        nodes.append(questions.settler(asked, context.plan, comments).model_copy(update={"id": id}))
        settling.append(Item(id=id, text=dispute.text, name=dispute.name))
    if nodes:
        values = {item.id: {ITEM: item.text} for item in settling}
        await context.expand(nodes, shared, values, as_items=True, again=True)
    return [_result(context, item) for item in settling]


def _has_delivered(context: Context[MapNode]) -> bool:
    """Whether a reducer has answered, which would have to be asked again for a late item."""
    records, prefix = context.records, f"{context.path}/"
    reducers = (r for path, r in records.items() if path.startswith(prefix) and is_reducer(path))
    return bool(context.node.reduce) and any(
        r.finished or r.feedback or any(each.status == "ok" for each in r.steps.values())
        for r in reducers
    )


def _collect_key(context: Context[MapNode]) -> str:
    """A map that is opened again, for a changed item, must not take what it collected before."""
    before = sum("/collect" in key for key in context.record.steps)
    return f"collect{before}" if before and context.record.output is not None else "collect"


def _result(context: Context[MapNode], item: Item) -> ItemResult:
    name, text = item.name or item.id, None if item.name else item.text
    if not context.node.each:
        return ItemResult(name=name, texts=[item.text])
    outputs = [
        each.text for each in context.outputs_of_children([item.id]) if each.text is not None
    ]
    error = None if outputs else context.child(item.id).error or "It has no output."
    return ItemResult(name=name, item=text, texts=outputs, error=error)


def _add_inner_gaps(
    context: Context[MapNode], items: list[Item], results: list[ItemResult]
) -> None:
    """An item that went on without one of its own nodes must not pass for a whole answer."""
    places = {f"{context.path}/{item.id}": place for place, item in enumerate(items)}
    for gap in node_gaps(context.records):
        for place in (places[path] for path in ancestors(gap.name) if path in places):
            results[place] = results[place].model_copy(update={"error": str(gap)})


async def _reduced(
    context: Context[MapNode],
    reducer: AgentNode,
    items: list[Item],
    results: list[ItemResult],
    shared: list[Input],
) -> Done:
    paths = [f"{context.path}/{item.id}" for item in items]
    if context.node.each:
        inputs = context.outputs_of_children(item.id for item in items)
    else:
        inputs = [
            Input(source=path, text=item.text) for path, item in zip(paths, items, strict=True)
        ]
    outputs = await reduce(context, reducer, inputs, shared)
    failed = {item.id: "" for item, result in zip(items, results, strict=True) if result.error}
    title = f"{len(failed)} of {len(items)} items failed, and are missing from the result:"
    return Done(listing(title, failed, FAILURES_LISTED) or None, hands_on=outputs)
