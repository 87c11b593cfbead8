import json

from tests.support.graphs import finish, gate, graph, node, resumed, statuses, waiting_at


def red_team(*approvals, **keys):
    say = [json.dumps({"approved": ok, "feedback": f"note {n}"}) for n, ok in enumerate(approvals)]
    return node("red", sim={"say": say}, reviews="draft", **keys)


DRAFT = node("draft", sim={"say": [f"draft {n}" for n in range(9)]})


async def test_feedback_sends_the_node_back_and_dependents_get_text_and_verdict(
    swarm, sim, every_way
):
    await swarm.execute_async(graph(DRAFT, red_team(False, False, True), node("memo", ["red"])))
    assert sim.counts == {"draft": 3, "red": 3, "memo": 1}
    assert all(text in sim.of("draft")[2].prompt for text in ("draft 1", "note 0", "note 1"))
    memo = sim.of("memo")[0].prompt
    assert "draft 2" in memo and '"approved": true' in memo and "draft 1" not in memo


async def test_running_out_fails_and_a_resume_grants_more(swarm, sim, run_id, every_way):
    work = graph(DRAFT, red_team(False, False, True, max_revisions=1), node("memo", ["red"]))
    state = await finish(swarm, work, id=run_id)
    assert "still rejects 'draft' after 1 revisions: note 1" in state.error and not sim.of("memo")
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"draft": 3, "red": 3, "memo": 1}


async def test_a_skipped_reviewer_hands_no_rejected_text_on(swarm, sim):
    reviewer = red_team(False, max_revisions=0, failure_policy="skip")
    state = await finish(swarm, graph(DRAFT, reviewer, node("memo", ["red"])))
    assert statuses(state) == {"draft": "completed", "red": "skipped", "memo": "completed"}
    assert "draft 0" not in sim.of("memo")[0].prompt


async def test_a_resume_does_not_reopen_what_a_skipped_reviewer_left(swarm, sim, run_id):
    reviewer = red_team(False, max_revisions=1, failure_policy="skip")
    await finish(
        swarm, graph(DRAFT, reviewer, node("memo", ["red"], sim={"fail": [400]})), id=run_id
    )
    assert (await resumed(swarm, run_id)).status == "completed"
    assert sim.counts == {"draft": 2, "red": 2, "memo": 2}


async def test_a_persons_revision_is_reviewed_again_with_a_fresh_count(swarm, sim):
    reviewer = red_team(False, True, False, True, max_revisions=1)
    handle = await swarm.start_async(graph(DRAFT, reviewer, gate("ok", ["red"])))
    await waiting_at(handle, "ok")
    await handle.revise("ok", "Shorter", node="draft")
    await waiting_at(handle, "ok#2")
    await handle.approve("ok#2")
    assert (await handle.result()).output.startswith("draft 3")


def at_odds():
    """Each wants the drafts that the other rejects, until the fifth pleases both."""

    def reviewer(id, *approvals):
        say = [json.dumps({"approved": ok, "feedback": id}) for ok in approvals]
        return node(id, sim={"say": say}, reviews="draft", max_revisions=1)

    legal = reviewer("legal", False, True, False, True, True)
    return graph(DRAFT, legal, reviewer("sales", True, False, True, False, True))


async def test_two_reviewers_at_odds_run_out_of_revisions(swarm, sim, run_id, every_way):
    state = await finish(swarm, at_odds(), id=run_id)
    assert "still rejects 'draft' after 1 revisions" in state.error
    assert sim.counts["draft"] == 3
    assert (await resumed(swarm, run_id)).status == "completed"
