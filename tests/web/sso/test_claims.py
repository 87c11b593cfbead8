import json

import pytest
from fastapi import HTTPException

from smythe_temporal import BadInput
from smythe_temporal.web.sso import OidcSettings, SingleSignOn

ROLES = json.dumps({"deal-team": ["submit", "approve"], "auditors": ["view"]})
ANN = {"email": "ann@acme.example", "groups": ["auditors"], "firm": "acme"}


def settings(**more):
    return OidcSettings(issuer="https://login.example", client_id="deals", roles=ROLES, **more)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("groups", {"groups": "auditors"}),
        ("groups", {"groups": ["approve", {"a": 1}, "auditors"]}),
        ("realm_access.roles", {"realm_access": {"roles": ["auditors"]}}),
        ("https://acme.example/groups", {"https://acme.example/groups": ["auditors"]}),
    ],
)
def test_roles_come_only_from_the_groups_that_were_listed(name, claims):
    grant = settings(roles_claim=name).grant({"email": "ann@acme.example", **claims})
    assert (grant.name, grant.tenant, grant.roles) == ("ann@acme.example", "default", ["view"])


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"groups": ["canteen"]}, "'groups' gives you no roles"),
        ({"firm": None}, "'firm' gives you no tenant"),
        ({"firm": ["acme", "rival"]}, "'firm' gives you no tenant"),
        ({"email": ""}, "'email' gives you no name"),
        ({"email_verified": False}, "Verify your e-mail"),
    ],
)
def test_a_person_whose_claims_fall_short_is_told_which(claims, said):
    with pytest.raises(HTTPException, match=said):
        settings(tenant_claim="firm").grant(ANN | claims)


def test_half_of_the_settings_or_a_plain_address_is_refused(monkeypatch):
    assert OidcSettings.from_environment() is None
    monkeypatch.setenv("SMYTHE_OIDC_ISSUER", "https://login.example")
    with pytest.raises(BadInput, match=r"SMYTHE_OIDC_CLIENT_ID.*SMYTHE_OIDC_ROLES"):
        OidcSettings.from_environment()
    for public_url in ("", "http://deals.example", "http://localhost.example"):
        with pytest.raises(BadInput, match="SMYTHE_PUBLIC_URL"):
            SingleSignOn(settings(), public_url)
