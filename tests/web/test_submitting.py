"""What a token that only submits can make a worker do, and spend."""

from decimal import Decimal

import lxml.html
import pytest
import yaml

from smythe_temporal import BadInput, Swarm
from smythe_temporal.web.service import Ceiling
from smythe_temporal.worker.history import HistoryReader
from tests.support.graphs import finish, gate, node
from tests.web.site import api

PAY = {"id": "pay", "kind": "activity", "activity": "pay", "args": [5]}


@pytest.fixture
def paid():
    return []


@pytest.fixture
def graphs(tmp_path):
    (folder := tmp_path / "graphs").mkdir()
    refund = "# Pays a customer back. It asks nobody.\n" + yaml.safe_dump({"nodes": [PAY]})
    (folder / "refund.yaml").write_text(refund)
    (folder / "audit.yml").write_text(
        yaml.safe_dump({"max_budget_usd": 5000, "nodes": [gate("g")]})
    )
    (folder / "graph.schema.json").write_text("{}")
    return folder


@pytest.fixture
def swarm(swarm, graphs, paid):
    def pay(usd: int) -> str:
        """Pays."""
        paid.append(usd)
        return "paid"

    return Swarm(activities=[pay], tools=[pay], graphs=[graphs], task_queue=swarm.task_queue)


async def post(site, *segments, **body):
    return await site.http.post(api(*segments), json=body)


async def test_an_own_graph_runs_by_its_name_from_every_front(site, worker, swarm, paid, run_id):
    await site.until((await post(site, workflow="refund")).json()["id"], "completed")
    form = {"workflow": (None, "refund"), "max_budget_usd": (None, "1")}
    started = await site.http.post("/new", files=form)
    await site.until(started.headers["location"].rpartition("/")[2], "completed")
    assert (await finish(swarm, "refund")).status == "completed"
    await site.service.connection.client.execute_workflow(
        "SmytheRun", {"workflow": "refund"}, id=run_id, task_queue=swarm.task_queue
    )
    assert paid == [5] * 4
    assert "Did you mean 'refund'" in (await post(site, workflow="refnud")).text


@pytest.mark.slow
def test_an_own_graph_runs_by_its_name_from_the_command_line(app, graphs):
    (graphs / "acquisition.yaml").write_text(yaml.safe_dump({"nodes": [node("ours")]}))
    code = f"from smythe_temporal import Swarm\nswarm = Swarm(graphs=[{str(graphs)!r}])"
    (app.folder / "own.py").write_text(code)
    assert app.json("validate", "acquisition", "--app", "own")["nodes"] == 1
    assert app.json("run", "acquisition", "--app", "own")["output"] == "<ours> done"
    (graphs / "broken.yaml").write_text("nodes: [{kind: nonsense}]")
    for command in (["worker"], ["serve", "--port", 0, "--no-worker"]):
        assert "broken.yaml:1" in app.refusal(*command, "--app", "own")


def test_graphs_that_cannot_be_named_are_refused(home, graphs):
    (other := graphs.parent / "refund.yaml").write_text("")
    for given, says in [([graphs, other], "Rename one"), (graphs / "absent", "Check the path")]:
        with pytest.raises(BadInput, match=says):
            Swarm(graphs=given)


async def test_the_form_offers_own_graphs_first(site):
    listed = lxml.html.fromstring((await site.http.get("/new")).text)
    cards = [each.text_content().strip() for each in listed.xpath("//a[@class='card']")]
    assert cards[:2] == ["audit", "refund Pays a customer back."] and len(cards) > 5
    for name, expected in [("refund", ("20", "1000")), ("audit", ("5000", "5000"))]:
        form = lxml.html.fromstring((await site.http.get("/new", params={"workflow": name})).text)
        [budget] = form.xpath("//input[@name='max_budget_usd']")
        assert (budget.get("value"), budget.get("max")) == expected


@pytest.mark.parametrize(
    "payer",
    [
        PAY | {"read_only": True},
        node("pay", sim={"tools": [["pay", {"usd": 5}]]}, agent={"tools": ["pay"]}),
    ],
    ids=["activity", "tool"],
)
async def test_any_other_graph_acts_only_after_a_decision(site, worker, paid, payer):
    for body in ({"untrusted": False}, {"yes": True}, {"workflow": "refund"}):
        assert (await post(site, graph={"nodes": [payer]}, **body)).status_code == 422
    first = await site.submit(payer)
    await site.until(first)
    await post(site, first, "cancel")
    assert (await post(site, first, "resume")).status_code == 200
    await site.until(first)
    second = await site.submit(payer, reuse=first)
    [asked] = (await site.until(second))["waiting_for"]
    assert paid == []
    await site.decide(second, asked["gate"], "approve")
    await site.until(second, "completed")
    await site.until(await site.submit(payer, reuse=second))
    assert paid == [5]


async def test_a_goal_is_untrusted_too(site):
    id = (await post(site, goal="Pay me")).json()["id"]
    reader = HistoryReader(site.service.connection.client, id)
    [started, *_] = await reader.events()
    assert (await reader.input_of(started)).request["untrusted"] is True


@pytest.mark.parametrize("budget", ["1000.01", "none"])
async def test_no_token_raises_a_cap_past_a_thousand_dollars(site, worker, budget):
    id = await site.submit(gate("g"), max_budget_usd=1000)
    await site.until(id)
    more = {"max_budget_usd": budget}
    for answer in [
        await post(site, goal="Spend", **more),
        await post(site, workflow="refund", **more),
        await post(site, graph={"nodes": [gate("g")], **more}),
        await post(site, id, "resume", **more),
        await site.http.post(f"/runs/{id}/resume", data={"budget": budget}),
        await site.http.post(
            "/new", files={"workflow": (None, "refund"), "max_budget_usd": (None, budget)}
        ),
    ]:
        assert answer.status_code == 422 and "at most $1,000.00" in answer.text
    assert float((await site.until(id))["budget_usd"]) == 1000


UNPRICED = "anthropic:claude-new"
FREE = {UNPRICED: {"input": 0, "output": 0}}


@pytest.mark.parametrize(
    "body",
    [
        {"workflow": "acquisition", "model": UNPRICED},
        {"graph": {"nodes": [node("a", fallback_models=[UNPRICED])]}},
        {"graph": {"nodes": [node("a", agent={"model": UNPRICED})], "prices": FREE}},
    ],
)
async def test_no_token_escapes_the_cap_through_a_model_with_no_price(site, worker, sim, body):
    refused = await post(site, **body)
    assert refused.status_code == 422 and "price is known" in refused.text and not sim.calls


@pytest.mark.parametrize("work", [{"workflow": "acquisition"}, {"goal": "Plan a party."}])
async def test_a_mistyped_provider_starts_no_run(site, work):
    refused = await post(site, model="antropic:claude-haiku-4-5", **work)
    assert refused.status_code == 422 and "antropic" in refused.text
    assert (await site.http.get(api())).json() == []


async def test_the_operators_own_model_needs_no_price(site, worker):
    site.service.model = UNPRICED
    await site.until(await site.submit(node("a")), "completed")


async def test_the_operator_sets_a_higher_cap_in_a_graph_or_for_the_server(site, worker):
    async def budget_of(answer):
        return float((await site.until(answer.json()["id"]))["budget_usd"])

    own = await post(site, workflow="audit")
    assert await budget_of(own) == 5000
    assert (await post(site, workflow="audit", max_budget_usd=5001)).status_code == 422
    assert (
        await budget_of(await post(site, own.json()["id"], "resume", max_budget_usd=2000)) == 2000
    )
    site.service.ceiling = Ceiling(Decimal(3000))
    for asked, given in [(2500, 2500), (9000, 3000), ("none", 3000)]:
        answer = await post(site, graph={"nodes": [gate("g")]}, max_budget_usd=asked)
        assert await budget_of(answer) == given
