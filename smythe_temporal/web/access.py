"""Who is calling, for which tenant, and whether they may; and the console's sign-in."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Depends, Form, Header, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from smythe_temporal.spec.gates import Choice, OpenGate, Vote, objection
from smythe_temporal.storage.tokens import SESSION, TENANT_PART, Role, Token
from smythe_temporal.web.common import go_to, page
from smythe_temporal.web.service import Service, TheService
from smythe_temporal.web.sso import CALLBACK, SingleSignOn

COOKIE = "smythe_session"
ATTEMPT_LASTS = timedelta(minutes=15)
_BEARER = HTTPBearer(auto_error=False, description="From: smythe-temporal token create NAME")

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]
Narrowing = Annotated[str | None, Header(description="Can only narrow the caller's tenant.")]


@dataclass(frozen=True)
class Caller:
    """Who made a request, by the token that came with it."""

    name: str
    tenant: str
    """The token's, as narrowed by the request's headers."""
    roles: list[Role]

    def sees(self, tenant: str) -> bool:
        """Tells whether the tenant is the caller's, or a part of it."""
        return f"{tenant}/".startswith(f"{self.tenant}/")

    def having(self, role: Role) -> Self:
        """Returns the caller if they have the role, and else raises a 403."""
        if role not in self.roles:
            raise HTTPException(
                403, f"This needs the role {role!r}, which your token lacks. Ask for one with it."
            )
        return self


def why_not(caller: Caller, gate: OpenGate, decision: Choice) -> str | None:
    """Returns why this person's decision would not count, whatever they wrote with it."""
    if "approve" not in caller.roles:
        return "You can read this, but your token has no right to decide."
    # An answer needs a value, and is open to all who may reject.
    decision = "reject" if decision == "answer" else decision
    return objection(gate, Vote(gate=gate.gate, decision=decision, by=caller.name))


async def token_of(request: Request, service: Service, trusted_origin: str = "") -> Token:
    """Returns the request's token, from its header or its session cookie, or raises a 401."""
    token = None
    if bearer := await _BEARER(request):
        token = await service.tokens.find(bearer.credentials)
    elif session := request.cookies.get(COOKIE):
        if not trusted_origin or request.headers.get("origin") != trusted_origin:
            await same_origin(request, service)
        token = await service.tokens.of_session(session)
    if token is None:
        raise HTTPException(
            401,
            "A valid token is needed, as `Authorization: Bearer TOKEN`. "
            "Make one with: smythe-temporal token create NAME",
            {"WWW-Authenticate": "Bearer"},
        )
    return token


async def same_origin(request: Request, service: TheService) -> None:
    """Refuses a change that comes from another site's page, to which a browser adds our cookie."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:
        hosts = (
            request.headers.get("host"),
            urlsplit(service.connection.settings.public_url).netloc,
        )
        origin = request.headers.get("origin", "").partition("://")[2]
        ours = bool(origin) and origin in hosts
    if not ours:
        raise HTTPException(403, "This came from another site. Use the console's own pages.")


async def _caller(
    request: Request,
    service: TheService,
    _: Bearer,
    x_tenant_id: Narrowing = None,
    x_sub_tenant_id: Narrowing = None,
    x_namespace: Narrowing = None,
) -> Caller:
    token = await token_of(request, service)
    service.rate.admit(token.id)
    top, _slash, own_part = token.tenant.partition("/")
    part = narrowed_part(top, own_part, x_tenant_id, x_sub_tenant_id, x_namespace)
    if part and not re.fullmatch(TENANT_PART, part):
        raise HTTPException(422, "A sub-tenant is 1 to 99 characters, with no slash.")
    request.state.caller = caller = Caller(
        token.name, f"{top}/{part}" if part else top, token.roles
    )
    return caller


def narrowed_part(
    own_tenant: str, own_part: str | None, tenant: str | None, *parts: str | None
) -> str | None:
    """Returns the part of their tenant that the caller is held to, or that the headers name."""
    named = {part for part in (own_part, *parts) if part}
    if (tenant and tenant != own_tenant) or len(named) > 1:
        own = f"{own_tenant}/{own_part}" if own_part else own_tenant
        raise HTTPException(
            403,
            f"Your tenant is {own!r}. X-Tenant-ID can only repeat it, and "
            "X-Sub-Tenant-ID and X-Namespace can only name one part of it.",
        )
    return next(iter(named), None)


AnyCaller = Annotated[Caller, Depends(_caller)]


router = APIRouter(dependencies=[Depends(same_origin)], include_in_schema=False)


@router.get("/signin")
async def sign_in_page(request: Request, service: TheService, next: str = "") -> Response:
    """Shows the ways to sign in."""
    return await _form(request, service, next)


@router.post("/signin")
async def sign_in(
    request: Request,
    service: TheService,
    token: Annotated[str, Form()] = "",
    next: Annotated[str, Form()] = "",
) -> Response:
    """Trades a token for a session cookie."""
    found = await service.tokens.find(token.strip().rpartition("#")[2])
    if found is None:
        refusal = "That token is unknown, expired or revoked. Ask for a new one."
        return await _form(request, service, next, refusal, 401)
    return await _signed_in(request, service, found, next)


@router.get("/signin/provider")
async def go_to_provider(request: Request, service: TheService, next: str = "") -> Response:
    """Sends the browser to the OpenID provider. A cookie keeps the attempt, for any server."""
    attempt = await _sso(service).begin()
    response = go_to(attempt.pop("url"))
    name, kept = (
        _attempt_cookie(request, service, attempt.pop("state")),
        urlencode(attempt | {"next": next[:1000]}),
    )
    _set_cookie(response, request, service, name, kept, ATTEMPT_LASTS)
    return response


@router.get(CALLBACK)
async def back_from_provider(
    request: Request, service: TheService, state: str = "", code: str = "", error: str = ""
) -> Response:
    """Opens a session for whom the provider vouches, in the browser that began the attempt."""
    sso, name = _sso(service), _attempt_cookie(request, service, state)
    attempt = dict(parse_qsl(request.cookies.get(name, "")))
    try:
        if not attempt.keys() >= {"nonce", "code_verifier"}:
            raise HTTPException(403, "This sign-in is too old, or began elsewhere. Sign in again.")
        if error or not code:
            raise HTTPException(403, f"The provider did not sign you in ({error[:60]}).")
        token = await service.tokens.vouch_for(await sso.finish(code, attempt))
        response = await _signed_in(request, service, token, attempt.get("next", ""))
    except HTTPException as refusal:
        next = attempt.get("next", "")
        response = await _form(request, service, next, refusal.detail, refusal.status_code)
    if attempt:
        _set_cookie(response, request, service, name, "", timedelta())
    return response


def _sso(service: Service) -> SingleSignOn:
    if service.sso is None:
        raise HTTPException(404, "This server has no single sign-on. Sign in with a token.")
    return service.sso


def _attempt_cookie(request: Request, service: Service, state: str) -> str:
    """Each tab has its own. The prefix keeps another host of the domain from planting one."""
    return f"{'__Host-' * _is_https(request, service)}smythe_signin_{state}"


async def _form(
    request: Request, service: Service, next: str, refusal: str = "", status: int = 200
) -> Response:
    return await page(request, "signin", status, next=next, refusal=refusal, sso=bool(service.sso))


async def _signed_in(request: Request, service: Service, found: Token, next: str) -> Response:
    is_ours = re.fullmatch(r"/(?!/)[\w/%.~?=&+-]*", next, re.ASCII)
    response = go_to(next if is_ours else "/" if "view" in found.roles else "/new")
    session = await service.tokens.open_session(found)
    _set_cookie(response, request, service, COOKIE, session, SESSION)
    return response


def _set_cookie(
    response: Response, request: Request, service: Service, name: str, value: str, lasts: timedelta
) -> None:
    response.set_cookie(
        name,
        value,
        max_age=int(lasts.total_seconds()),
        httponly=True,
        samesite="lax",  # so that a link in a notification opens its gate
        secure=_is_https(request, service),
    )


def _is_https(request: Request, service: Service) -> bool:
    public_url = service.connection.settings.public_url
    return request.url.scheme == "https" or public_url.startswith("https://")


@router.post("/signout")
async def sign_out(request: Request, service: TheService) -> Response:
    """Ends the session."""
    await service.tokens.close_session(request.cookies.get(COOKIE, ""))
    response = go_to("/signin")
    response.delete_cookie(COOKIE)
    return response
