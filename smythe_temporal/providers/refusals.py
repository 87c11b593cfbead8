"""Tells from its words whether a provider refuses one request, or would refuse any.

A status cannot tell: an empty account or a bad key may come as a 429 or a 400, like a passing
rate limit or a bad request.
"""

import re

# The word "billing" would not do: Gemini's ordinary rate limit has it too.
_OUT_OF_CREDIT = (
    r"insufficient_quota|credit.balance|spend_limit_(reached|exceeded)|usage_limit_exceeded"
    r'|"quotaId":\s*"[^"]*PerDay|prepayment credits are depleted|billing_hard_limit|billing_error'
    r"|reached your specified .{0,20}usage limits|\b(no|out of|insufficient) credits?\b"
)
_BAD_KEY = (
    r"api.key.(invalid|expired|not valid|is (invalid|not valid))|authentication_error"
    r"|\b(invalid|incorrect|bad).(x.)?api.key|organization has been disabled"
)
_UNKNOWN_MODEL = (
    r"model.not.found|\b(unknown|invalid|no such) model\b|not a valid model"
    r"|model \S+ does not exist|location is not supported"
)
_REMEDIES = {
    _OUT_OF_CREDIT: "Add credit or raise the account's limit.",
    _BAD_KEY: "Check the API key.",
    _UNKNOWN_MODEL: "Check the model's id, and that this account may use it.",
}


def remedy_for(refusal: str) -> str | None:
    """Returns what to mend if the refusal is about the account, the key or the model."""
    found = (remedy for words, remedy in _REMEDIES.items() if re.search(words, refusal, re.I))
    return next(found, None)
