"""Passed-through variables: read when a connection opens, and kept out of all that it gives."""

import json
import logging
import os
import re
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.tools import VARIABLE, MCPServerSpec

_LIBRARY_LOGGERS = (
    "client",
    "mcp.client.client",
    "mcp.client.stdio",
    "mcp.client.streamable_http",
    "mcp.shared.dispatcher",
    "mcp.shared.jsonrpc_dispatcher",
    "httpx2",
    "httpcore2.http11",
)
_current: ContextVar["Secrets | None"] = ContextVar("secrets", default=None)


def require_variables(spec: MCPServerSpec) -> None:
    """Raises `BadInput` if a variable that the server is to be passed is not set."""
    if missing := [name for name in spec.env_passthrough if not os.environ.get(name)]:
        raise BadInput(
            f"MCP server {spec.name!r} needs {', '.join(missing)}, which this worker's "
            "environment lacks. Set it where the worker runs, or remove it from `env_passthrough`."
        )


class Secrets:
    """The values of the variables that one server is passed."""

    def __init__(self, spec: MCPServerSpec) -> None:
        require_variables(spec)
        self._spec = spec
        self.variables = {name: os.environ[name] for name in spec.env_passthrough}
        self._names = {
            spelling: name for name, value in self.variables.items() for spelling in _spelt(value)
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)))

    def headers(self) -> dict[str, str]:
        """Returns the server's HTTP headers. Where it names none, a value is the bearer token."""
        values = {name: value.strip() for name, value in self.variables.items()}
        if not self._spec.headers:
            return {"Authorization": f"Bearer {next(iter(values.values()))}"} if values else {}
        return {
            header: VARIABLE.sub(lambda found: values[found[1]], template)
            for header, template in self._spec.headers.items()
        }

    def redact(self, text: str) -> str:
        """Returns the text with each value replaced by its variable's name."""
        if not self._names:
            return text
        return self._pattern.sub(lambda found: f"[redacted {self._names[found[0]]}]", text)

    def redact_json(self, value: Any) -> Any:
        """Returns a JSON value with all its strings redacted."""
        if isinstance(value, dict):
            return {key: self.redact_json(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.redact_json(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value

    def guard_logs(self) -> None:
        """Redacts what the libraries log from the current task and the tasks that it starts."""
        _current.set(self)
        for name in _LIBRARY_LOGGERS:
            logging.getLogger(name).addFilter(_redact_record)


def _spelt(value: str) -> set[str]:
    """The ways in which a server may repeat a value."""
    value = value.strip()
    # A switch such as DEBUG=1 hides nothing, and blanking it would garble every result.
    if len(value) < 4 or value.lower() in ("true", "false"):
        return set()
    escaped = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    long_lines = (line for line in value.splitlines() if len(line) >= 16)
    return {value, quote(value), quote(value, safe=""), *(e[1:-1] for e in escaped), *long_lines}


def _redact_record(record: logging.LogRecord) -> bool:
    if secrets := _current.get():
        record.msg, record.args = secrets.redact(record.getMessage()), None
        # Parse errors quote their input with its middle cut out, which no redaction can match.
        record.exc_info = record.exc_text = None
        return "validation error" not in record.msg
    return True
