"""Holds a tenant's facts against what its domain asks for."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from smythe_temporal.memory.config import SOUL, DomainTemplate, Missing
from smythe_temporal.memory.spec import Entry, TenantScope, folded
from smythe_temporal.memory.store import MemoryStore
from smythe_temporal.memory.tables import entries, entries_of

_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")


class Survey:
    def __init__(self, domain: DomainTemplate, facts: Sequence[Entry]) -> None:
        self._domain = domain
        self._facts = [fact for fact in facts if fact.text or fact.properties]
        self.soul = next((x for x in self._facts if folded(x.label) == folded(SOUL)), None)

    @classmethod
    async def of(cls, memory: MemoryStore, scope: TenantScope, domain: DomainTemplate) -> "Survey":
        query = entries_of(scope).where(entries.c.layer == "semantic", entries.c.state == "current")
        return cls(domain, await memory.select(scope, query))

    def missing(self) -> Missing:
        labels = {folded(fact.label) for fact in self._facts}
        labels |= {folded(fact.label.partition(":")[0]) for fact in self._facts}
        known = labels | {folded(name) for fact in self._facts for name in fact.properties}
        soul = self.soul.properties if self.soul else {}
        return Missing(
            labels=[x for x in self._domain.required_labels if folded(x) not in labels],
            checklist=[x for x in self._domain.onboarding_checklist if folded(x) not in known],
            soul_fields=[name for name in self._domain.soul_schema if name not in soul],
        )

    def alerts(self, now: datetime) -> list[str]:
        monitoring, found = self._domain.monitoring, []
        for name, threshold in monitoring.thresholds.items():
            for fact, value in self._figures(name):
                what = f"{name} of {fact.label} is {value:,.12g}"
                if breach := threshold.breach(value):
                    found.append(f"{what}, which is {breach}.")
                interval = monitoring.check_interval_s
                if interval and (now - fact.at).total_seconds() > interval:
                    found.append(f"{what} as of {fact.at:%Y-%m-%d}, and is due for a check.")
        return found

    def _figures(self, name: str) -> Iterator[tuple[Entry, float]]:
        for fact in self._facts:
            for key, value in fact.properties.items():
                if folded(key) == folded(name):
                    try:  # models quote their numbers
                        yield fact, float(_THOUSANDS.sub("", str(value)).strip("$% "))
                    except ValueError:
                        continue
