"""What a response says besides the reply: its id, the account's limits, and how long to wait."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import get_args

from httpx2 import Headers

from smythe_temporal.spec.provider import Limited, RateLimit

_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = r"(\d+(?:\.\d+)?) ?(ms|s|m|h)"
_WAIT_IN_WORDS = re.compile(
    rf'(?:"retryDelay":\s*"|(?:try again|retry) (?:in|after) )((?:{_DURATION})+)', re.IGNORECASE
)


def request_id(headers: Headers) -> str | None:
    """Returns the id that the provider gave the request."""
    return next((headers[name][:200] for name in _ID_HEADERS if headers.get(name)), None)


def rate_limits(headers: Headers) -> dict[Limited, RateLimit]:
    """Returns the limits in Anthropic's or OpenAI's headers: the tighter, where there are two."""
    limits: dict[Limited, RateLimit] = {}
    # Each look into `Headers` reads them all.
    told = {name: value for name, value in headers.items() if "ratelimit" in name}
    for counted in get_args(Limited) if told else ():
        name = counted.replace("_", "-")
        forms = (
            f"anthropic-ratelimit-{name}-{{}}",
            f"x-ratelimit-{{}}-{name}",
            f"x-ratelimit-{{}}-project-{name}",
        )
        if found := [limit for form in forms if (limit := _limit(told, form))]:
            limits[counted] = min(found, key=lambda limit: limit.remaining)
    return limits


def retry_after_s(headers: Headers, body: str) -> float | None:
    """Returns the wait that an error asks for, in its headers or else in its words."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) / per_second):
                return max(seconds, 0)
    with suppress(ValueError):
        return _seconds_until(parsedate_to_datetime(headers.get("retry-after", "")))
    return _seconds_in(found[1]) if (found := _WAIT_IN_WORDS.search(body)) else None


def _limit(headers: dict[str, str], form: str) -> RateLimit | None:
    limit, left, reset = (headers.get(form.format(x), "") for x in ("limit", "remaining", "reset"))
    # Azure sends -1 or 0 for a limit that it does not know.
    if not (limit.isdecimal() and left.isdecimal() and int(limit)):
        return None
    try:
        reset_s: float | None = _seconds_until(datetime.fromisoformat(reset))
    except ValueError:
        reset_s = _seconds_in(reset)
    return RateLimit(limit=int(limit), remaining=int(left), reset_s=reset_s)


def _seconds_in(duration: str) -> float | None:
    parts = re.findall(_DURATION, duration.lower())
    return sum(float(number) * _UNITS_S[unit] for number, unit in parts) if parts else None


def _seconds_until(then: datetime) -> float:
    return max((then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds(), 0)
