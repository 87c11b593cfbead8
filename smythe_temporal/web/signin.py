"""Trades a token for a session cookie, and ends the session."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from smythe_temporal.storage.tokens import SESSION
from smythe_temporal.web.access import COOKIE, same_origin
from smythe_temporal.web.pages import go_to, page
from smythe_temporal.web.service import TheService

router = APIRouter(dependencies=[Depends(same_origin)], include_in_schema=False)


@router.get("/signin")
async def sign_in_page(request: Request, next: str = "") -> Response:
    return await page(request, "signin", next=next, refused=False)


@router.post("/signin")
async def sign_in(
    request: Request,
    service: TheService,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "",
) -> Response:
    found = await service.tokens.find(token.strip().rpartition("#")[2])
    if found is None:
        return await page(request, "signin", 401, next=next, refused=True)
    is_ours = re.fullmatch(r"/(?!/)[\w/%.~?=&+-]*", next, re.ASCII)
    response = go_to(next if is_ours else "/" if "view" in found.roles else "/new")
    public_url = service.connection.settings.public_url
    response.set_cookie(
        COOKIE,
        await service.tokens.open_session(found),
        max_age=int(SESSION.total_seconds()),
        httponly=True,
        samesite="lax",  # so that a link in a notification opens its gate
        secure=request.url.scheme == "https" or public_url.startswith("https://"),
    )
    return response


@router.post("/signout")
async def sign_out(request: Request, service: TheService) -> Response:
    await service.tokens.close_session(request.cookies.get(COOKIE, ""))
    response = go_to("/signin")
    response.delete_cookie(COOKIE)
    return response
