"""Graphs by name: those that come with the package, and a Swarm's own."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from smythe_temporal.spec.errors import BadInput, did_you_mean

_SUFFIXES = (".yaml", ".yml")


def shipped_folder(name: str) -> Path:
    """A wheel carries these folders inside the package; a clone has them beside it."""
    package = Path(__file__).parent.parent
    return package / name if (package / name).is_dir() else package.parent / name


def shipped_graphs() -> dict[str, Path]:
    """Returns the files of the graphs that come with the package, by name."""
    return graphs_in([shipped_folder("workflows")])


def graphs_in(places: Iterable[str | Path]) -> dict[str, Path]:
    """Returns these files, and the YAML files directly in these folders, by their stems."""
    graphs: dict[str, Path] = {}
    for place in (Path(each).expanduser().absolute() for each in places):
        inside = (f for f in place.glob("[!.]*") if f.suffix in _SUFFIXES)
        files = [place] if place.is_file() else sorted(inside)
        if not files:
            raise BadInput(
                f"{place} is no graph file, nor a folder of .yaml files. Check the path."
            )
        for file in files:
            if (first := graphs.setdefault(file.stem, file)) != file:
                raise BadInput(f"Both {first} and {file} would be named {file.stem!r}. Rename one.")
    return graphs


def named_graph(name: str, own: Mapping[str, Path] = {}) -> Path:
    """Returns the file of a graph. One of `own` takes the place of a shipped one of its name."""
    graphs = {**shipped_graphs(), **own}
    if name not in graphs:
        raise BadInput(
            f"No graph is named {name!r}.{did_you_mean(name, graphs)} "
            f"The names are: {', '.join(graphs)}."
        )
    return graphs[name]
