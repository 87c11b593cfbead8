"""What deleting runs reports, and what is known of their cost afterwards."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, Literal, get_args

from pydantic import SerializerFunctionWrapHandler, model_serializer

from smythe_temporal.spec.base import Money, View
from smythe_temporal.spec.errors import BadInput

Dimension = Literal["tenant", "month", "model"]
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class DeletedRun(View):
    """A run that was deleted, or that a dry run would delete."""

    id: str
    tenant: str | None = None
    """None if nothing readable was left to tell it."""
    ended_at: datetime | None = None
    memories: int = 0
    """How many entries of memory go with it."""


class Deletion(View):
    """The report of one call to delete."""

    dry_run: bool = False
    runs: list[DeletedRun] = []
    refused: dict[str, str] = {}
    """The runs that were old enough and are still there, each with the reason."""


class Spend(View):
    """What one group of runs cost. It has only the fields that they were grouped by."""

    tenant: str | None = None
    month: str | None = None
    """When the runs started, in UTC, as `2026-03`."""
    model: str | None = None
    """None for a charge that no model made, or for a call that was lost before any answered."""
    cost_usd: Money

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # With a return type, the API's schema would describe that and not these fields.
        fields: dict[str, Any] = dump(self)
        return {name: value for name, value in fields.items() if name in self.model_fields_set}


def dimensions_of(by: str | Iterable[str]) -> list[str]:
    """Reads `tenant,month` or a list of such names."""
    names = [name.strip() for name in (by.split(",") if isinstance(by, str) else by)]
    if wrong := [name for name in names if name not in get_args(Dimension)]:
        raise BadInput(f"Spend cannot be grouped by {wrong[0][:40]!r}. Use tenant, month or model.")
    return list(dict.fromkeys(names))


def age_of(given: timedelta | str) -> timedelta:
    """Reads an age such as `90d`."""
    if isinstance(given, timedelta) and given >= timedelta(0):
        return given
    if not (parts := re.fullmatch(r"([0-9]{1,6})([smhdw])", str(given).strip())):
        raise BadInput(
            f"{str(given)[:40]!r} is not an age. Give a whole number and one of s, m (minutes), "
            "h, d and w, such as 90d."
        )
    return timedelta(**{_UNITS[parts[2]]: int(parts[1])})


def is_within(tenant: str | None, wanted: str | None) -> bool:
    """Whether a tenant is the wanted one or a part of it. All are, if none is wanted."""
    return wanted is None or (tenant is not None and f"{tenant}/".startswith(f"{wanted}/"))
