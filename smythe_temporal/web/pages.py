"""Renders the console's templates, which build on the report's."""

import asyncio
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from smythe_temporal.reports.page import templates
from smythe_temporal.web.paths import path


async def page(request: Request, name: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    template = templates(__package__).get_template(f"{name}.html")
    caller = getattr(request.state, "caller", None)
    html = await asyncio.to_thread(template.render, me=caller, path=path, **values)
    return HTMLResponse(html, status)


def go_to(address: str) -> RedirectResponse:
    return RedirectResponse(address, 303)
