"""Runs a page's examples as a reader would: in order, in one folder.

    python, bash      run. Python blocks share a namespace and may use top-level `await`. A bash
                      block stops at its first failure; its variables and folder carry over.
    LANG file=NAME    saved under that name
    any other tag     not run: for what needs a key or a cluster, or never returns

A page runs in a process of its own, `python examples.py PAGE`, and errors name the page's lines.
"""

import ast
import asyncio
import inspect
import os
import sys
import tempfile
import types
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt


class Example(NamedTuple):
    language: str
    file: str
    line: int
    text: str

    @property
    def source(self):
        return "\n" * self.line + self.text


def examples_in(page):
    found = []
    for token in MarkdownIt().parse(page.read_text("utf-8")):
        language, _, file = token.info.partition(" file=")
        if token.type == "fence" and (file or language in ("python", "bash")):
            found.append(Example(language, file, token.map[0] + 1, token.content))
    return found


def follow(app, page, seconds=300):
    """What the page's examples print, on the offline model and with no key."""
    app.env = {name: text for name, text in app.env.items() if not name.startswith("ANTHROPIC_")}
    app.env["SMYTHE_MODEL"] = "offline"
    app.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), app.env["PATH"]])
    reader = app.start("-P", "-u", __file__, page, command=sys.executable)
    try:
        reader.wait(seconds)
    finally:
        print(reader.log())
    assert reader.returncode == 0, reader.log()[-3000:]
    return reader.log()


async def _run_bash(example, page):
    with tempfile.NamedTemporaryFile() as left:
        script = f"{example.source}\nenv -0 > {left.name}"
        shell = await asyncio.create_subprocess_exec(
            "bash", "-aeuo", "pipefail", "-c", script, page
        )
        if code := await shell.wait():
            sys.exit(f"{page}:{example.line}: exit {code} from\n{example.text}")
        variables = os.fsdecode(left.read()).split("\0")[:-1]
    os.environ.clear()
    os.environ.update(each.split("=", 1) for each in variables)
    os.chdir(os.environ["PWD"])


def _run(page):
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.insert(0, "")
    with asyncio.Runner() as runner:
        for example in examples_in(page):
            if example.file:
                Path(example.file).parent.mkdir(parents=True, exist_ok=True)
                Path(example.file).write_text(example.text, "utf-8")
            elif example.language == "bash":
                runner.run(_run_bash(example, page))
            else:
                code = compile(example.source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(awaiting := eval(code, vars(module))):
                    runner.run(awaiting)


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
