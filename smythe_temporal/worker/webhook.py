"""Notifications, signed as the Standard Webhooks specification says."""

import base64
import hashlib
import hmac
import html
import json
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from smythe_temporal.spec.base import counted, dollars
from smythe_temporal.spec.coverage import Quotes
from smythe_temporal.spec.errors import BadInput, SmytheError
from smythe_temporal.spec.lifecycle import Notify
from smythe_temporal.spec.state import RunState

TIMEOUT_S = 4
_RUN_KEYS = {"id", "status", "error", "cost_usd", "tenant", "gaps", "more_gaps", "quotes"}


@dataclass(frozen=True)
class Webhook:
    """Where notifications go, and the key that signs them."""

    url: str = field(repr=False)
    """Often a secret in itself, so it appears in no message."""
    key: bytes = field(repr=False)
    public_url: str = ""
    """Where people reach the console, if there is one."""

    @classmethod
    def of(cls, url: str, secret: str, public_url: str = "") -> "Webhook":
        """Checks the settings, and makes a webhook of them."""
        if not url.startswith(("https://", "http://")):
            raise BadInput("SMYTHE_WEBHOOK_URL must start with https:// or http://.")
        if not secret:
            raise BadInput("Notifications are signed. Set SMYTHE_WEBHOOK_SECRET to a long secret.")
        if not secret.startswith("whsec_"):
            return cls(url, secret.encode(), public_url)
        try:
            return cls(url, base64.b64decode(secret.removeprefix("whsec_") + "=="), public_url)
        except ValueError:
            raise BadInput("SMYTHE_WEBHOOK_SECRET must be Base64 after `whsec_`.") from None

    async def post(self, notice: Notify) -> None:
        """Sends one notification, or raises `SmytheError`."""
        import httpx2

        body, now = json.dumps(_message(notice, self.public_url)), str(int(time.time()))
        signature = hmac.digest(self.key, f"{notice.id}.{now}.{body}".encode(), hashlib.sha256)
        headers = {
            "content-type": "application/json",
            "webhook-id": notice.id,
            "webhook-timestamp": now,
            "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
        }
        try:
            async with httpx2.AsyncClient(timeout=TIMEOUT_S) as client:
                response = await client.post(self.url, content=body, headers=headers)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise SmytheError(
                f"The webhook could not be reached: {type(error).__name__}."
            ) from None
        if not response.is_success:
            raise SmytheError(f"The webhook answered {response.status_code}.")


def _doubts(state: RunState, quotes: Quotes | None) -> list[str]:
    lines = [f"It has {counted(state.gap_count, 'gap')}."] if state.gap_count else []
    return [*lines, f"Quotes: {quotes}."] if quotes and quotes.failed + quotes.untraced else lines


def _message(notice: Notify, public_url: str) -> dict[str, Any]:
    state, gate = notice.state, notice.gate
    page = ["runs", state.id, *(["gates", gate.gate] if gate else [])]
    link = "/".join([public_url, *(quote(each, safe="") for each in page)]) if public_url else None
    if gate:
        how = f"To {gate.to_pass}: {gate.command(state.id)}"
        text = f"Run {state.id} is waiting at {gate.gate}: {gate.question}\n"
        text += "".join(f"{line}\n" for line in _doubts(state, gate.quotes))
        text += f"To read and decide: {link}" if link else how
    else:
        text = f"Run {state.id} ended as {state.status}, at a cost of {dollars(state.cost_usd)}."
        text += f" {state.error}" if state.error else ""
        text += "".join(f"\n{line}" for line in _doubts(state, state.quotes))
        text += f"\n{link}" if link else ""
    return {
        "id": notice.id,
        "type": "gate.opened" if gate else "run.ended",
        # Chat tools read <…> as mentions and links.
        "text": html.escape(text, quote=False),
        "url": link,
        "run": state.model_dump(mode="json", include=_RUN_KEYS),
        "gate": gate.model_dump(mode="json", exclude={"details"}) if gate else None,
    }
