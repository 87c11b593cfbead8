"""The tools that come with the product, as plain functions over what a node may see."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from smythe_temporal.tools import skills
from smythe_temporal.tools.python import PythonTool, tool
from smythe_temporal.tools.skills import Skill

if TYPE_CHECKING:
    from smythe_temporal.documents import Room

NAMES = {"list_documents", "search_documents", "read_document", "read_skill"}
FILES_PER_PAGE = 150
LIST_OF_FILES = "(the list of files)"


def skill_tools(own: Sequence[Skill]) -> list[PythonTool]:
    """Returns the tool with which an agent reads these skills."""

    @tool(read_only=True)
    def read_skill(name: str, file: str | None = None) -> str:
        """Read a skill's instructions before you use it, or a file that they refer to."""
        return skills.read_skill(own, name, file)

    return [PythonTool(read_skill)]


def skill_notes(own: Sequence[Skill]) -> str:
    """Returns the list of an agent's skills, for its system prompt."""
    lines = [f"- {skill.name}: {skill.description}" for skill in own]
    return "\n".join(["\n\nYour skills, whose instructions `read_skill` gives:", *lines])


def document_tools(room: "Room") -> list[PythonTool]:
    """Returns the tools that list, search and read a data room."""
    from smythe_temporal.documents import quoted

    @tool(read_only=True)
    def list_documents(contains: str = "", skip: Annotated[int, Field(ge=0)] = 0) -> str:
        """List the documents, with their sizes and what could not be read.

        Args:
            contains: Only the files whose path holds this text.
            skip: How many to skip, to get the next page of a long list.
        """
        files = [each for each in room.files() if contains.casefold() in each.name.casefold()]
        lines = [
            f"{each.name} | {f'{each.pages} pages' if each.pages else f'{each.chars} characters'}"
            + (f" | a copy of {each.copy_of}" if each.copy_of else "")
            + "".join(f" | not read: {p.place} {p.reason}" for p in each.problems[:2])
            for each in files[skip : skip + FILES_PER_PAGE]
        ]
        counted = f"{len(lines)} of {len(files)} files, after the first {skip}."
        return f"{counted}\n{quoted(LIST_OF_FILES, chr(10).join(lines))}"

    @tool(read_only=True)
    def search_documents(
        query: str, file: str | None = None, top: Annotated[int, Field(ge=1, le=12)] = 6
    ) -> str:
        """Find the passages that best match some words.

        Args:
            query: Words that the passage would hold. Their endings do not matter.
            file: Search only this file.
        """
        hits = room.search(query, top, file)
        found = [quoted(h.file, f"--- {h.place} (offset {h.offset}) ---\n{h.text}") for h in hits]
        return "\n\n".join(found) or "Nothing matches. Try other words."

    @tool(read_only=True)
    def read_document(
        file: str, page: int | None = None, offset: Annotated[int, Field(ge=0)] | None = None
    ) -> str:
        """Read a document from its start, from a page, or from an offset that a search gave."""
        piece = room.read(file, page, offset)
        more = (
            f"It goes on at offset {piece.next_offset}." if piece.next_offset else "It ends here."
        )
        return f"{piece.text}\n{more}"

    return [PythonTool(each) for each in (list_documents, search_documents, read_document)]
