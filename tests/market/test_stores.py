"""Reputation and the agent registry, on each real back end."""

import subprocess
import sys
import time

import pytest

from smythe_temporal.market.bidders import AgentRegistry, RedisAgentRegistry
from smythe_temporal.market.reputation import RedisReputation, TaskOutcome
from smythe_temporal.market.reputation_sql import Reputation
from smythe_temporal.market.spec import AgentMetadata, MarketPolicy
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.errors import StoreError
from tests.support import programs

slow = pytest.mark.slow

WORKER = """
import sys
from {module} import {name} as Store

store, me = Store(sys.argv[1]), sys.argv[2]
print(flush=True)
input()
counted = 0
for n in range(100):
    counted += store.record_outcome("a", "race", quality=1, key=f"{{me}}{{n}}")
    counted += store.record_outcome("a", "race", quality=1, key=f"both{{n}}")
print(counted)
"""


@pytest.fixture(
    scope="module",
    params=["sqlite", *(pytest.param(each, marks=slow) for each in ["postgres", "redis"])],
)
def place(request, tmp_path_factory):
    if request.param == "sqlite":
        yield Reputation, f"sqlite:///{tmp_path_factory.mktemp('sql')}/reputation.db"
        return
    with getattr(programs, request.param)() as url:
        yield RedisReputation if request.param == "redis" else Reputation, url


def test_two_processes_update_one_reputation_at_once_and_lose_nothing(place):
    kind, url = place
    script = WORKER.format(module=kind.__module__, name=kind.__name__)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", script, url, me], **pipes) for me in "xy"]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        print(file=worker.stdin, flush=True)
    counted = [int(worker.communicate(timeout=100)[0]) for worker in workers]
    record = kind(url).get("a", "race")
    assert sum(counted) == record.attempts == kind(url).get("a").attempts == 300
    assert record.evidence == pytest.approx(sum(0.99**n for n in range(300)))


def test_tenants_and_categories_are_apart_whatever_their_names(place):
    store = place[0](place[1])
    store.record_outcome("b", "c", quality=0.25, cost=3, tenant="x:y", key="k")
    store.record_outcome("b", "y:c", quality=0.75, tenant="x", key="k")
    store.record_outcome("b", "'; --", quality=0, won=False, tenant="x")
    first = store.get("b", "c", tenant="x:y")
    assert (first.avg_quality, first.avg_cost, first.quality_beta) == (0.25, 3, 1.75)
    assert store.get("b", "c", tenant="x").attempts == store.get("b", "c").attempts == 0
    overall = store.get("b", tenant="x")
    assert (overall.attempts, overall.wins) == (2, 1)


def test_an_outcome_out_of_range_is_refused():
    with pytest.raises(BadInput, match="quality"):
        Reputation().record_outcome("a", "c", quality=7)


def test_a_redis_that_is_not_there_is_named_without_its_password(tmp_path):
    store = RedisReputation(f"unix://:hunter2@{tmp_path}/no.sock")
    with pytest.raises(StoreError, match="Redis cannot be used") as caught:
        store.get("a")
    assert "hunter2" not in str(caught.value)
    with pytest.raises(BadInput, match="redis://HOST"):
        RedisReputation("localhost")


@pytest.fixture(params=["memory", pytest.param("redis", marks=slow)])
def registries(request):
    """Two views of one registry."""
    if request.param == "memory":
        yield [AgentRegistry()] * 2
        return
    with programs.redis() as url:
        yield RedisAgentRegistry(url), RedisAgentRegistry(url)


def test_a_registry_finds_agents_by_what_they_have_and_drops_those_gone_quiet(registries):
    writer, reader = registries
    writer.register(AgentMetadata(id="local", tools=["sql"], tags=["eu", "law"]))
    writer.register(AgentMetadata(id="remote", tools=["sql"], tags=["law"], capacity=4))

    def found(**filters):
        return [agent.id for agent in reader.discover(**filters)]

    assert found(tools=["sql"], tags="law") == ["local", "remote"]
    assert (found(tags=["eu", "law"]), found(min_capacity=2)) == (["local"], ["remote"])
    writer.heartbeat("remote", time.time() - 31)
    assert (found(), found(healthy_only=False)) == (["local"], ["local", "remote"])
    assert writer.heartbeat("remote") and reader.is_healthy("remote")
    writer.heartbeat("remote", 0)
    assert reader.prune_stale() == ["remote"] and not writer.is_healthy("remote")
    with pytest.raises(BadInput, match="Did you mean 'local'"):
        writer.heartbeat("locl")


def test_a_later_grade_counts_as_if_it_had_been_the_first(place):
    kind, url = place
    store, policy = kind(url), MarketPolicy()
    good = TaskOutcome(agent_id="a", quality=1, reward=0.8, cost=2, answer_id="answer")
    rejected = good.model_copy(
        update={"won": False, "quality": 0, "reward": 0, "provisional": True}
    )
    others = [TaskOutcome(agent_id=id, quality=0.3, reward=0.5) for id in "aaba"]
    for tenant, outcomes in (
        ("regraded", [*others, rejected, *others, rejected, *others, good]),
        ("direct", [*others, good, *others, *others]),
    ):
        for each in outcomes:
            store.record("value", [each], policy, tenant=tenant)
    regraded, direct = (store.standings("value", tenant=each) for each in ("regraded", "direct"))
    assert dict(regraded.of("a")) == pytest.approx(dict(direct.of("a")))
    assert (regraded.tasks, regraded.rejections) == (direct.tasks, {})
