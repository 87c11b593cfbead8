"""Which of a map's nodes run again when a person sends back one item."""

from collections.abc import Mapping

from smythe_temporal.nodes.map.reducing import is_reducer
from smythe_temporal.nodes.map.spec import Items
from smythe_temporal.spec.errors import BadInput, did_you_mean
from smythe_temporal.spec.journal import NodeRecord
from smythe_temporal.spec.node import Part


def item_named(name: str, path: str, records: Mapping[str, NodeRecord]) -> Part:
    """The nodes of the item with this name, file, text or id, and the map's reducers."""
    items = Items.of(records[path]) or Items(items=[])
    groups = [row for row, files in items.groups.items() if name in files]
    if len(groups) == 1 and all(item.name != name for item in items.items):
        name = groups[0]
    name = items.copies.get(name, name)
    if name in items.unread:
        raise BadInput(f"{name!r} gave no text, so no node has read it. {items.unread[name]}")
    found = [item for item in items.items if name == (item.name or item.text)]
    if not found and (one := next((item for item in items.items if item.id == name), None)):
        found = [
            item for item in items.items if item is one or (one.name and item.name == one.name)
        ]
    if not found:
        names = [item.name or item.text for item in items.items]
        known = [each for each in names if isinstance(each, str)]
        hint = did_you_mean(name, known) or " Name it as the map's output does."
        raise BadInput(f"The map {path!r} has no item {name!r}.{hint}")
    return Part(
        nodes=[f"{path}/{item.id}" for item in found],
        followers=[
            each for each in records if each.rpartition("/")[0] == path and is_reducer(each)
        ],
    )
