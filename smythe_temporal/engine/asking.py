"""One question to a node's models: asked again as a worker advises, or passed to the next model.

Each further step follows from a field of the outcome before it, and never from the request.
"""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from smythe_temporal.engine.failures import StepFailure
from smythe_temporal.spec.request import Plan
from smythe_temporal.spec.steps import ModelStep, Output

FALLBACK_AFTER_S = 20
LATER_WAITS_S = (60, 120, 240, 480)
"""While no model answers, those that were busy are waited for in turn, this long each."""


class Asker:
    """Makes one node's model steps, and remembers which models have needed more room."""

    def __init__(
        self, step: Callable[[str, ModelStep], Awaitable[Output]], is_capped: bool
    ) -> None:
        self._step, self._is_capped = step, is_capped
        self._more_room: dict[str, int] = {}

    async def ask(self, key: str, request: ModelStep, models: Sequence[str], plan: Plan) -> Output:
        """Returns the first good reply, or raises the failure that says most about what to do."""
        after_s = FALLBACK_AFTER_S if request.fallback_after_s is None else request.fallback_after_s
        first: dict[str, Any] = {"fallback_after_s": after_s if len(models) > 1 else None}
        later: list[dict[str, Any]] = [
            {"fallback_after_s": None, "patience_s": each} for each in LATER_WAITS_S
        ]
        failures: dict[int, StepFailure] = {}
        left = list(range(len(models)))
        for round, patience in enumerate([first, *later]):
            for number in left:
                name = f"{key}/m{number}" + (f"/w{round}" if round else "")
                own = self._for_model(request, models[number], plan)
                try:
                    return await self._insist(name, request.model_copy(update=own | patience))
                except StepFailure as failure:
                    if not failure.outcome.is_about_the_model:
                        raise
                    failures[number] = failure
            left = [number for number in left if failures[number].outcome.cause == "busy"]
        # A shorter request may pass, and a refusal is for the node's policy.
        telling = {"too_long": 3, "busy": 2, "refused": 1}
        raise max(reversed(failures.values()), key=lambda x: telling.get(x.outcome.cause or "", 0))

    def _for_model(self, request: ModelStep, model: str, plan: Plan) -> dict[str, Any]:
        # A node's own cap was set for a reply of the usual length.
        room = None if self._is_capped else plan.room_for(model, request.effort)
        price = plan.prices[model]
        return {
            "model": model,
            # Each step's request is in history, and a batch takes its rates from the plan.
            "price": price and price.model_copy(update={"batch": None}),
            "reuse": plan.reuse,
            "max_tokens": request.max_tokens and plan.lengthened(model, request.max_tokens),
            "room": room and plan.lengthened(model, max(room, self._more_room.get(model, 0))),
            "may_grow": model not in self._more_room,
        }

    async def _insist(self, name: str, request: ModelStep) -> Output:
        repeats = 0
        while True:
            try:
                return await self._step(f"{name}/x{repeats}" if repeats else name, request)
            except StepFailure as failure:
                if (retry := failure.outcome.retry) is None:
                    raise
                if retry.room:
                    self._more_room[request.model] = retry.room
                request, repeats = request.model_copy(update={"retry": retry}), repeats + 1
