"""The graphs and example code that come with the package."""

from pathlib import Path

from smythe_temporal.spec.errors import BadInput, did_you_mean


def shipped_folder(name: str) -> Path:
    """A wheel carries these folders inside the package; a clone has them beside it."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


def shipped_graphs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped_folder("workflows").glob("*.yaml"))}


def shipped_graph(name: str) -> Path:
    graphs = shipped_graphs()
    if name not in graphs:
        raise BadInput(
            f"No graph is named {name!r}.{did_you_mean(name, graphs)} "
            f"The shipped ones are: {', '.join(graphs)}."
        )
    return graphs[name]
