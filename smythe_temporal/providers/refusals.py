"""Tells from its words why a provider refuses a request.

A status cannot tell: an empty account or a bad key may come as a 429 or a 400, like a passing
rate limit or a bad request, and an error inside a stream has no status at all.
"""

import re

# The word "billing" would not do: Gemini's ordinary rate limit has it too.
_OUT_OF_CREDIT = (
    r"insufficient_quota|credit.balance|spend_limit_(reached|exceeded)|usage_limit_exceeded"
    r'|"quotaId":\s*"[^"]*PerDay|prepayment credits are depleted|billing_hard_limit|billing_error'
    r"|reached your specified .{0,20}usage limits|\b(no|out of|insufficient) credits?\b"
    r"|\bmonthly\b.{0,40}\b(cap|limit|quota|budget)|spending cap|budget has been exceeded"
    r"|too many tokens per day|quota exceeded for metric[^\n]{0,200}limit: 0\b"
)
_BAD_KEY = (
    r"api.key.(invalid|expired|not valid|is (invalid|not valid))|authentication_error"
    r"|\b(invalid|incorrect|bad).(x.)?api.key|organization has been disabled"
)
_UNKNOWN_MODEL = (
    r"model.not.found|DeploymentNotFound|\b(unknown|invalid|no such) model\b|not a valid model"
    r"|model \S+ does not exist|location is not supported"
    r"|model identifier is invalid|on-demand throughput isn.t supported|data_residency_mismatch"
)
_REMEDIES = {
    _OUT_OF_CREDIT: "Add credit or raise the account's limit.",
    _BAD_KEY: "Check the API key.",
    _UNKNOWN_MODEL: "Check the model's id, and that this account may use it.",
}
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|context.(length|window|size).exceeded|maximum context length"
    r"|exceeds?.{0,30}context.(window|size|limit|length)|input token count.{0,30}exceeds"
    r"|request.too.large",  # which is also said of one that is over a whole minute's tokens
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r'(?:> |context length is |tokens allowed \(?|"n_ctx": ?|\(TPM\): Limit )(\d{3,9})\b'
)
_POLICY = re.compile(
    r'"code": ?"(\w+_policy(?:_violation)?|content_filter|moderation_blocked|invalid_prompt)"'
)
# Gateways answer 403 to a text that their filter stops.
_FILTERED = re.compile(r"moderation|flagged|guardrail|content.(policy|filter)", re.IGNORECASE)


def remedy_for(refusal: str) -> str | None:
    """Returns what to mend if the refusal is about the account, the key or the model."""
    found = (remedy for words, remedy in _REMEDIES.items() if re.search(words, refusal, re.I))
    return next(found, None)


def is_too_long(refusal: str) -> bool:
    """Says whether a shorter request could pass."""
    return bool(_TOO_LONG.search(refusal))


def tokens_allowed(refusal: str) -> int | None:
    """Returns the limit that a refusal of a long request states, if it states one."""
    return int(found[1]) if (found := _WINDOW.search(refusal)) else None


def policy_behind(refusal: str, status: int) -> str | None:
    """Returns the category of a refusal that is about what the request says."""
    if found := _POLICY.search(refusal):
        return found[1]
    return "content_filter" if status == 403 and _FILTERED.search(refusal) else None
