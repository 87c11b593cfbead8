"""The shipped `claims` graph, tested as a user would: with only the public testing kit."""

import pytest

from activities.claims import check_letter, pay_claim
from smythe_temporal import RunFailed, Swarm
from smythe_temporal.testing import TIMEOUT, Approve, InTurn, Reject, ScriptedModel, run_scripted

LARGE_THEFT = {"kind": "theft", "amount": 7200.5, "policy": None}


@pytest.fixture
def payments(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PAYMENT_FOLDER", str(tmp_path))
    return lambda: [file.read_text() for file in tmp_path.glob("*.txt")]


def settle(model, **script):
    swarm = Swarm(provider=model, activities=[check_letter, pay_claim])
    return run_scripted(swarm, "claims", **script)


@pytest.mark.slow
def test_a_small_claim_is_paid_with_nobody_asked(payments):
    claim = {"kind": "damage", "amount": 700, "policy": "H-12"}
    result = settle(ScriptedModel({"classify": claim, "letter": "We will pay $700."}))
    assert payments() == [result.output] == ["Paid $700.00 under the policy H-12."]
    assert (result.state.decisions, result.gaps) == ([], [])


def test_a_large_theft_is_asked_about_chased_checked_and_approved(payments):
    letters = InTurn("We will pay $7,200.", "We will pay $7,200.50.")
    model = ScriptedModel({"classify": LARGE_THEFT, "reminder": "Please.", "letter": letters})
    result = settle(
        model,
        gates={"policy": "B-77", "signoff": Approve(by="ann")},
        events={"report": TIMEOUT, "late-report": {"case": "K-4711"}},
    )
    first, second = model.prompts("letter")
    assert len(model.prompts("reminder")) == 1 and "K-4711" in first and "B-77" in first
    assert "State the amount, which is 7200.5" in second
    assert [(each.gate, each.by) for each in result.state.decisions][-1] == ("signoff", "ann")
    assert payments() == ["Paid $7,200.50 under the policy B-77."]


@pytest.mark.slow
def test_a_report_in_time_needs_no_reminder_and_a_rejection_pays_nothing(payments):
    model = ScriptedModel({"classify": LARGE_THEFT | {"policy": "B-77"}, "letter": "$7200.50"})
    with pytest.raises(RunFailed, match="rejected"):
        settle(model, gates={"signoff": Reject("No.")}, events={"report": {"case": "K-1"}})
    assert "K-1" in model.prompts("letter")[0] and payments() == []
