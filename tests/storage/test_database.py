import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from smythe_temporal.spec.errors import BadInput
from smythe_temporal.storage.database import Database, Schema, insert
from smythe_temporal.storage.errors import StoreError
from tests.support.programs import postgres

COUNTS = sa.Table(
    "counts",
    sa.MetaData(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("n", sa.Integer),
)


def sql(text):
    return lambda connection: connection.exec_driver_sql(text)


def scalar(text):
    return lambda connection: connection.exec_driver_sql(text).scalar()


FIRST = Schema("counts", [COUNTS.create, sql("INSERT INTO counts VALUES ('a', 0)")])
SECOND = Schema("counts", [*FIRST.migrations, sql("ALTER TABLE counts ADD note TEXT DEFAULT 'x'")])
COUNT = scalar("SELECT n FROM counts WHERE name = 'a'")
on_postgres = pytest.mark.parametrize(
    "url", [pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture(scope="module")
def server():
    with postgres() as url:
        yield url


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/smythe.db"
    url = request.getfixturevalue("server")
    administer(url, "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def opened():
    databases = []
    yield lambda *url: databases.append(Database(*url)) or databases[-1]
    for database in databases:
        database.close()


def administer(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


def add_one(connection):
    n = connection.scalar(sa.select(COUNTS.c.n).with_for_update())
    connection.execute(COUNTS.update().values(n=n + 1))


async def test_an_upgrade_applies_only_the_new_migrations_and_keeps_the_rows(url, opened):
    await opened(url).write(FIRST, add_one)
    newer = opened(url)
    assert await newer.read(SECOND, scalar("SELECT note FROM counts")) == "x"
    assert await newer.read(SECOND, COUNT) == 1


async def test_an_older_release_refuses_newer_tables(url, opened):
    await opened(url).read(SECOND, COUNT)
    with pytest.raises(BadInput, match=r"version 3, and this release knows 2\. Upgrade"):
        await opened(url).read(FIRST, COUNT)


async def test_a_migration_that_fails_leaves_nothing_behind(url, opened):
    with pytest.raises(ZeroDivisionError):
        await opened(url).read(Schema("counts", [*FIRST.migrations, lambda _: 1 / 0]), COUNT)
    assert await opened(url).read(FIRST, COUNT) == 0


async def test_a_write_that_fails_is_rolled_back(url, opened):
    database = opened(url)
    with pytest.raises(ZeroDivisionError):
        await database.write(FIRST, lambda connection: (add_one(connection), 1 / 0))
    assert await database.read(FIRST, COUNT) == 0


async def test_a_repeated_insert_writes_once(url, opened):
    def add(connection):
        connection.execute(insert(connection, COUNTS).values(name="b").on_conflict_do_nothing())

    database = opened(url)
    await asyncio.gather(*(database.write(FIRST, add) for _ in range(5)))
    assert await database.read(FIRST, scalar("SELECT count(*) FROM counts")) == 2


def test_a_read_sees_one_moment(url, opened):
    database = opened(url)
    with database.transaction(FIRST, writes=False) as reading:
        before = COUNT(reading)
        with database.transaction(FIRST) as writing:
            add_one(writing)
        assert COUNT(reading) == before


def start_together(opened, url, count):
    line = threading.Barrier(count)

    def work(database):
        line.wait()
        with database.transaction(FIRST) as connection:
            add_one(connection)

    with ThreadPoolExecutor(count) as threads:
        list(threads.map(work, [opened(url) for _ in range(count)]))


async def test_workers_that_start_together_migrate_once_and_lose_no_write(url, opened):
    start_together(opened, url, 8)
    assert await opened(url).read(FIRST, COUNT) == 8


async def test_a_new_file_can_be_opened_by_many_at_once(tmp_path, opened):
    for number in range(15):
        start_together(opened, url := f"sqlite:///{tmp_path}/{number}.db", 4)
        assert await opened(url).read(FIRST, COUNT) == 4


async def test_a_new_file_that_another_process_is_writing_is_waited_for(tmp_path, opened):
    holder = "import sqlite3, time; c = sqlite3.connect('new.db'); c.execute('BEGIN IMMEDIATE')"
    command = [sys.executable, "-c", f"{holder}; print(flush=True); time.sleep(0.3)"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        assert await opened(f"sqlite:///{tmp_path}/new.db").read(FIRST, COUNT) == 0


async def test_threads_take_turns_at_a_database_in_memory(opened):
    database = opened()
    await asyncio.gather(*(database.write(FIRST, add_one) for _ in range(50)))
    assert await database.read(FIRST, COUNT) == 50


async def test_a_file_that_is_no_database_names_the_setting(tmp_path, opened):
    (tmp_path / "notes.db").write_text("Not a database. " * 100)
    with pytest.raises(StoreError, match=r"notes\.db cannot be used: .*SMYTHE_DATABASE"):
        await opened(f"sqlite:///{tmp_path}/notes.db").read(FIRST, COUNT)


async def test_a_broken_constraint_is_the_callers_to_handle(url, opened):
    with pytest.raises(sa.exc.IntegrityError):
        await opened(url).write(FIRST, sql("INSERT INTO counts VALUES ('a', 1)"))


@pytest.mark.parametrize("given", ["mysql://me:hunter2@db/x", "hunter2", "postgresql://h:hunter2"])
def test_a_url_of_another_kind_is_refused_and_not_shown(given):
    with pytest.raises(BadInput, match="postgresql://USER@HOST/NAME") as refusal:
        Database(given)
    assert "hunter2" not in str(refusal.value)


async def test_a_server_that_is_down_is_named_without_its_password(opened, closed_port):
    url = f"postgres://me:hunter2@127.0.0.1:{closed_port}/x?password=hunter2"
    with pytest.raises(StoreError, match=r"127\.0\.0\.1.*SMYTHE_DATABASE") as error:
        await opened(url).read(FIRST, COUNT)
    assert "hunter2" not in str(error.value)


@on_postgres
async def test_it_connects_again_after_the_server_drops_it(url, opened):
    database = opened(url)
    await database.write(FIRST, add_one)
    others = "FROM pg_stat_activity WHERE datname = 'postgres' AND pid != pg_backend_pid()"
    administer(url, f"SELECT pg_terminate_backend(pid, 5000) {others}")
    assert await database.read(FIRST, COUNT) == 1


@on_postgres
async def test_a_role_that_may_not_make_tables_is_told_so(url, opened):
    administer(url, "CREATE ROLE guest LOGIN; GRANT USAGE ON SCHEMA public TO guest")
    with pytest.raises(StoreError, match="permission denied"):
        await opened(url.replace("smythe@", "guest@")).read(FIRST, COUNT)
