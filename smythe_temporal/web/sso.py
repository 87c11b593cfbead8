"""Single sign-on by OpenID Connect: the provider says who a person is, and what they may do."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import HTTPException
from pydantic import Field, Json, ValidationError

from smythe_temporal.spec.base import Frozen
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.storage.tokens import Grant, Role

CALLBACK = "/signin/callback"
_PREFIX = "SMYTHE_OIDC_"
_SAFE_ADDRESS = r"https://\S+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/\S*)?"


class OidcSettings(Frozen):
    """The SMYTHE_OIDC_* variables."""

    issuer: str
    client_id: str
    client_secret: str = Field(default="", repr=False)
    roles: Json[dict[str, list[Role]]]
    """What each value of the roles claim grants."""
    roles_claim: str = "groups"
    name_claim: str = "email"
    tenant_claim: str = ""
    """Left out, everyone is in the tenant `default`."""
    scopes: str = "email profile"

    @classmethod
    def from_environment(cls) -> Self | None:
        """Returns the settings, or None if none of them is set."""
        found = {name: os.environ.get(_PREFIX + name.upper(), "") for name in cls.model_fields}
        if not (given := {name: text.strip() for name, text in found.items() if text.strip()}):
            return None
        try:
            return cls(**given)
        except ValidationError as error:
            wrong = (f"{_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            example = json.dumps({"deal-team": ["submit", "approve"]})
            raise BadInput(
                f"{' '.join(wrong)} Single sign-on needs an ISSUER, a CLIENT_ID, and ROLES "
                f"such as {example}."
            ) from None

    def grant(self, claims: Mapping[str, Any]) -> Grant:
        """Returns what a person with these claims may do, or raises a 403 that says why not."""
        name = _claim(claims, self.name_claim)
        tenant = _claim(claims, self.tenant_claim) if self.tenant_claim else "default"
        held = _claim(claims, self.roles_claim)
        roles = [
            role
            for each in (held if isinstance(held, list) else [held])
            if isinstance(each, str)
            for role in self.roles.get(each, [])
        ]
        # Decisions are made in this name, so it must not be one that anybody could have typed.
        if self.name_claim == "email" and claims.get("email_verified") in (False, "false"):
            raise HTTPException(403, "Verify your e-mail address with your provider, and sign in.")
        try:
            return Grant(name=name, tenant=tenant, roles=roles)
        except ValidationError as error:
            field = str(error.errors()[0]["loc"][0])
            raise HTTPException(
                403,
                f"Your account's claim {getattr(self, f'{field}_claim')!r} gives you no {field} "
                "here. Ask whoever runs this service for access.",
            ) from None


class SingleSignOn:
    """The two halves of a sign-in at the provider. Between them, the browser keeps the attempt."""

    def __init__(self, settings: OidcSettings, public_url: str) -> None:
        for name, address in (
            (f"{_PREFIX}ISSUER", settings.issuer),
            ("SMYTHE_PUBLIC_URL", public_url),
        ):
            if not re.fullmatch(_SAFE_ADDRESS, address):
                raise BadInput(f"For single sign-on, set {name} to an https:// address.")
        self._settings, self._callback = settings, public_url + CALLBACK
        self._client: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret or None,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": f"openid {settings.scopes}",
                "code_challenge_method": "S256",
                "timeout": 20,
            },
        )

    async def begin(self) -> dict[str, str]:
        """Returns the provider's `url` for a new attempt, with its `state` and its secrets."""
        with _provider_errors():
            return dict(await self._client.create_authorization_url(self._callback))

    async def finish(self, code: str, attempt: Mapping[str, str]) -> Grant:
        """Trades the provider's code for the person's claims, and returns what they may do."""
        issuer = self._settings.issuer.rstrip("/")
        with _provider_errors():
            token = await self._client.fetch_access_token(
                redirect_uri=self._callback, code=code, code_verifier=attempt["code_verifier"]
            )
            checks = {"iss": {"essential": True, "values": [issuer, f"{issuer}/"]}}
            claims = await self._client.parse_id_token(token, attempt["nonce"], checks)
            if not claims:
                raise SmytheError("The OpenID provider sent no ID token.")
            if "userinfo_endpoint" in self._client.server_metadata:
                # Providers differ in which of the two holds a person's claims.
                more = await self._client.userinfo(token={**token, "userinfo": claims})
                claims = {**more, **claims}
        return self._settings.grant(claims)


@contextmanager
def _provider_errors() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise HTTPException(403, f"The sign-in was refused ({error}). Sign in again.") from None
    except (httpx2.HTTPError, json.JSONDecodeError) as error:
        raise HTTPException(
            502,
            f"The sign-in provider is not answering ({type(error).__name__}). Try again, "
            f"or have {_PREFIX}ISSUER checked.",
        ) from None


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A name may hold dots itself, as a URL does, or be a path, as `realm_access.roles` is."""
    first, _, rest = name.partition(".")
    inner = claims.get(first)
    return claims.get(name, _claim(inner, rest) if isinstance(inner, Mapping) else None)
