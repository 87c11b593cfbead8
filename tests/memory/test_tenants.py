"""Every read and write stays in its scope, on each database."""

import json
from itertools import permutations

import pytest

from smythe_temporal.memory.spec import TenantScope
from tests.memory.operations import edge, event, fact, skill, trigger

SCOPES = {
    "alpha": TenantScope(tenant_id="acme"),
    "bravo": TenantScope(tenant_id="acme", sub_tenant_id="legal"),
    "delta": TenantScope(tenant_id="acme", namespace="sales"),
    "gamma": TenantScope(tenant_id="ACME", sub_tenant_id="legal"),
    "kappa": TenantScope(tenant_id="acme", sub_tenant_id="legal/x"),
    "omega": TenantScope(tenant_id="ac%"),
}


def owners_in(found):
    text = json.dumps(found, default=lambda model: model.model_dump(mode="json"))
    return {name for name in SCOPES if name in text}


@pytest.fixture
async def filled(open_memory, synonyms):
    """The same labels, session and key in every scope."""
    memory = open_memory(synonyms)
    for name, scope in SCOPES.items():
        operations = [
            fact("SOUL", f"car {name}"),
            fact("Partner", name),
            edge("SOUL", "Partner", f"knows {name}"),
            event(f"car {name}"),
            event(name),
            skill("Drive", f"car {name}"),
            trigger(f"remind {name}", label="Service"),
        ]
        await memory.apply(operations, scope, session_id="s", key="k")
    return memory


async def test_each_scope_reads_its_own_and_all_of_it(filled):
    for name, scope in SCOPES.items():
        for query in ("car", "automobile", " ".join(SCOPES)):
            assert owners_in(await filled.activate(query, scope, 100)) == {name}
        listed = await filled.entries(scope, session_id="s", include_past=True)
        assert (owners_in(listed), [each.state for each in listed]) == ({name}, ["current"] * 6)
    assert await filled.recall("car", "nobody") == []


async def test_another_scopes_texts_change_no_score(filled):
    before = await filled.recall("car alpha", SCOPES["alpha"])
    await filled.apply([event("car")] * 20, SCOPES["bravo"], session_id="s")
    assert await filled.recall("car alpha", SCOPES["alpha"]) == before


async def test_superseding_cancelling_and_forgetting_stay_in_the_scope(filled):
    mine, others = SCOPES["bravo"], [scope for name, scope in SCOPES.items() if name != "bravo"]
    before = [await filled.activate("car remind", scope) for scope in others]
    await filled.apply([fact("SOUL", "new"), {"op": "cancel_trigger", "label": "Service"}], mine)
    for entry in await filled.entries(mine):
        await filled.forget(entry.id, mine)
    assert await filled.entries(mine) == []
    assert [await filled.activate("car remind", scope) for scope in others] == before


async def test_an_id_is_of_no_use_in_another_scope(filled):
    ids = {name: await filled.remember("secret", scope) for name, scope in SCOPES.items()}
    for owner, other in permutations(SCOPES, 2):
        assert await filled.forget(ids[owner], SCOPES[other]) == 0


async def test_a_tenant_exports_and_forgets_its_sub_tenants_and_no_others(filled):
    assert owners_in(await filled.export(SCOPES["bravo"])) == {"bravo", "kappa"}
    assert owners_in(await filled.export("acme/LEGAL")) == set()
    assert owners_in(await filled.export("acme")) == {"alpha", "bravo", "delta", "kappa"}
    assert await filled.forget_tenant(SCOPES["delta"]) == 6
    assert await filled.forget_tenant("acme") == 18
    left = [await filled.recall("automobile", scope) for scope in SCOPES.values()]
    assert owners_in(left) == {"gamma", "omega"}


def test_a_namespace_is_a_sub_tenant():
    assert TenantScope(tenant_id="a", namespace="b") == TenantScope(
        tenant_id="a", sub_tenant_id="b"
    )
    for wrong in ({"sub_tenant_id": "b", "namespace": "c"}, {"sub_tenant_id": ""}):
        with pytest.raises(ValueError, match="sub_tenant_id"):
            TenantScope(tenant_id="a", **wrong)
