"""The API's routes that delete runs and total their cost."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query

from smythe_temporal.client import spending
from smythe_temporal.client.erasing import Eraser
from smythe_temporal.client.status import UnknownRun
from smythe_temporal.spec.errors import BadInput
from smythe_temporal.spec.retention import Deletion, Spend
from smythe_temporal.web import api
from smythe_temporal.web.access import AnyCaller
from smythe_temporal.web.paths import RUN
from smythe_temporal.web.runs import Viewing
from smythe_temporal.web.service import TheService

router = APIRouter(prefix=api.PREFIX, responses=api.router.responses)


async def _eraser(
    service: TheService, caller: AnyCaller, keep_memory: bool = False, dry_run: bool = False
) -> Eraser:
    tenant, memory = caller.having("delete").tenant, service.swarm.toolbox.memory
    service.snapshots.clear()
    return Eraser(
        service.connection, memory, tenant=tenant, keep_memory=keep_memory, dry_run=dry_run
    )


Erasing = Annotated[Eraser, Depends(_eraser)]


@router.delete(RUN)
async def delete(eraser: Erasing, id: str) -> Deletion:
    """Erases a finished run and all that came of it, for good. Only its cost is kept."""
    try:
        return await eraser.delete(id)
    except UnknownRun:
        raise HTTPException(404, f"There is no run {id!r}. Check the id, and your token.") from None
    except BadInput as error:
        raise HTTPException(409, str(error)) from None


@router.delete("/runs")
async def delete_older_than(
    eraser: Erasing, older_than: Annotated[str, Query(examples=["90d"])]
) -> Deletion:
    """Erases the caller's runs that ended longer ago than this."""
    return await eraser.delete_older_than(older_than)


@router.get("/spend")
async def spend(
    runs: Viewing, by: Annotated[str, Query(examples=["month,model"])] = "tenant"
) -> list[Spend]:
    """What the caller's runs have cost, those that are open or deleted too."""
    return await spending.spend(runs.connection, by, runs.caller.tenant)
