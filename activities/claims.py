"""The code of the `claims` graph: a check that sends a letter back, and a payment."""

import os
import re
from decimal import Decimal
from pathlib import Path

from temporalio import activity

from smythe_temporal import idempotency_key


@activity.defn
def check_letter(letter: str, amount: Decimal) -> dict[str, bool | str]:
    """Approves a letter only if it states the amount that will be paid."""
    figures = {Decimal(x.replace(",", "")) for x in re.findall(r"\d[\d,]*(?:\.\d+)?", letter)}
    if amount in figures:
        return {"approved": True}
    return {"approved": False, "feedback": f"State the amount, which is {amount} US dollars."}


@activity.defn
def pay_claim(amount: Decimal, stated: str | None, supplied: str | None) -> str:
    """Stands in for a bank. The key is the same on every try, so a repeat pays nothing more."""
    folder = Path(os.environ.get("PAYMENT_FOLDER", "payments"))
    folder.mkdir(parents=True, exist_ok=True)
    order = f"Paid ${amount:,.2f} under the policy {stated or supplied}."
    (folder / f"{idempotency_key()}.txt").write_text(order, "utf-8")
    return order
