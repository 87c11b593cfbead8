"""What a sealed payload was written for, so that a copy of it is good for nothing else.

A stamp is metadata that the seal authenticates. A decoded payload has one only if it was sealed.
The stamp of an execution's input, its opening, is part of every other stamp in that execution.
"""

import secrets

from temporalio.api.common.v1 import Payload

STAMP = "smythe-stamp"


def stamp_of(payload: Payload) -> str | None:
    """Returns the stamp, which may be empty, or None for a payload that is not sealed."""
    return payload.metadata[STAMP].decode(errors="replace") if STAMP in payload.metadata else None


def put(stamp: str, payload: Payload) -> Payload:
    """Stamps the payload, and returns it."""
    payload.metadata[STAMP] = stamp.encode()
    return payload


def take(payload: Payload) -> str:
    """Removes the payload's stamp, and returns it."""
    stamp = stamp_of(payload) or ""
    payload.metadata.pop(STAMP, None)
    return stamp


def opening(parent: str = "") -> str:
    """Returns a new opening. `parent` is the execution that continues as this one."""
    return f"start:{secrets.token_hex(8)}:{parent}"


def is_opening(stamp: str | None) -> bool:
    """Tells an opening from the stamps that begin with one."""
    return stamp is not None and stamp.startswith("start:") and " " not in stamp


def parent_in(opening: str) -> str:
    """Returns the `parent` that the opening was made with."""
    return opening.rpartition(":")[2]


def opening_in(stamp: str) -> str:
    """Returns the opening of the execution that the stamp belongs to."""
    return stamp.partition(" ")[0]


def once(opening: str, purpose: str) -> str:
    """Returns a new stamp for a signal or a memo, which counts the first time that it is seen."""
    return f"{opening} {purpose} {secrets.token_hex(8)}"


def argument(opening: str, activity_type: str, activity_id: str) -> str:
    """Returns the stamp of an activity's arguments."""
    return f"{opening} {activity_type} {activity_id}"


def result(argument: str) -> str:
    """Returns the stamp of the result of the activity whose arguments had this one."""
    return f"{argument} result"
