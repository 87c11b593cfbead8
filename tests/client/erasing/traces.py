"""Looks for a marker wherever a run may have left it."""

import sqlalchemy as sa

from smythe_temporal.client.status import describe
from tests.support.graphs import eventually

MARKER = "Zqxjkv"


def has_marker(data):
    return MARKER.lower().encode() in data.lower()


def files_holding(folder):
    return [path for path in folder.rglob("*") if path.is_file() and has_marker(path.read_bytes())]


def tables_holding(url):
    engine, tables = (
        sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:")),
        sa.MetaData(),
    )
    with engine.connect() as sql:
        tables.reflect(sql)
        rows = {name: sql.execute(table.select()).all() for name, table in tables.tables.items()}
    engine.dispose()
    return {name for name in rows if has_marker(repr([*map(tuple, rows[name])]).encode())}


async def listed(connection, *ids):
    """Waits for Temporal's listing, which lags, to show these runs as they are."""

    async def caught_up():
        runs = {run.run_id: run.status async for run in connection.client.list_workflows()}
        latest = [await describe(connection, id) for id in ids]
        return all(runs.get(run.run_id) == run.status for run in latest)

    await eventually(caught_up)


async def expire(connection, id):
    """Removes a run's history alone, as a namespace's retention does."""
    from smythe_temporal.client.erasing import Eraser

    async def gone():
        runs = [run async for run in connection.client.list_workflows(f"WorkflowId = '{id}'")]
        return not runs and not await describe(connection, id)

    await Eraser(connection)._delete_history(await describe(connection, id))
    await eventually(gone, 120)
