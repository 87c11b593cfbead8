"""Runs a page's examples as a reader would paste them: in order, in one folder.

    bash              runs, and stops at its first failure. Its variables and folder carry over.
    python            runs as a script of its own.
    LANG file=NAME    is saved under that name.
    text output       holds lines that the example before it must print, in any order.
                      `…` stands for any text, and times may differ.
    any other tag     is not run: for what needs a key or a cluster, or never returns.

The reader has no API key and has named no model.
A page runs in a process of its own, `python examples.py PAGE`, and errors name the page's lines.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

OUTPUT = "text output"
TIMES = re.compile(r"\d+m \d\ds|\d+\.\ds|\d{4}-\d\d-\d\d \d\d:\d\d")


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
        if token.type == "fence" and (file or language in ("python", "bash", OUTPUT)):
            found.append(Example(language, file, token.map[0] + 1, token.content))
    return found


def follow(app, page, seconds=300):
    """What the page's examples print."""
    supplied = ("ANTHROPIC_", "SMYTHE_MODEL")
    app.env = {name: text for name, text in app.env.items() if not name.startswith(supplied)}
    app.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), app.env["PATH"]])
    reader = app.start("-P", "-u", __file__, page, command=sys.executable)
    try:
        reader.wait(seconds)
    finally:
        print(reader.log())
    assert reader.returncode == 0, reader.log()[-3000:]
    return reader.log()


def _execute(example, page, *command):
    # A file and not a pipe, which a command left in the background would hold open.
    with tempfile.TemporaryFile("a+", encoding="utf-8") as output:
        code = subprocess.call(command, stdout=output, stderr=output)
        output.seek(0)
        print(printed := output.read(), end="")
    if code:
        sys.exit(f"{page}:{example.line}: exit {code} from\n{example.text}")
    return printed


def _run_bash(example, page):
    with tempfile.NamedTemporaryFile() as left:
        script = f"{example.source}\nenv -0 > {left.name}"
        printed = _execute(example, page, "bash", "-aeuo", "pipefail", "-c", script, page)
        variables = os.fsdecode(left.read()).split("\0")[:-1]
    os.environ.clear()
    os.environ.update(each.split("=", 1) for each in variables)
    os.chdir(os.environ["PWD"])
    return printed


def _run_python(example, page):
    Path("example.py").write_text(example.source, "utf-8")
    return _execute(example, page, sys.executable, "example.py")


def _lines(text):
    return [" ".join(TIMES.sub("", line).split()) for line in text.splitlines() if line.strip()]


def _check_output(example, page, printed):
    for line in _lines(example.text):
        pattern = ".*".join(map(re.escape, line.split("…")))
        if not any(re.fullmatch(pattern, each) for each in _lines(printed)):
            sys.exit(f"{page}:{example.line}: the example did not print: {line}")


def _run(page):
    printed = ""
    for example in examples_in(page):
        if example.file:
            Path(example.file).parent.mkdir(parents=True, exist_ok=True)
            Path(example.file).write_text(example.text, "utf-8")
        elif example.language == OUTPUT:
            _check_output(example, page, printed)
        else:
            printed = (_run_bash if example.language == "bash" else _run_python)(example, page)


if __name__ == "__main__":
    _run(Path(sys.argv[1]))
