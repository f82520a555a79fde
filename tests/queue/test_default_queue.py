"""`connect`, `default_queue` and `use`."""

import asyncio

import pytest
import sqlalchemy as sa

import mq
from tests.queue.helpers import drain, in_background, in_parallel, sqlite_only


def test_a_path_a_url_and_an_engine_reach_the_same_file(folder):
    path = folder / "100% my queue?.db"
    url = sa.URL.create("sqlite", database=str(path))
    for target in (path, str(path), path.name, url, sa.create_engine(url)):
        with mq.connect(target) as queue:
            queue.send("orders", "a")
    with mq.connect(path) as queue:
        assert drain(queue, "orders") == ["a"] * 5


@pytest.mark.databases("postgresql", "mysql")
def test_each_usual_scheme_just_works(url, kind):
    schemes = ("postgres", "postgresql", "postgresql+psycopg2") if kind == "postgresql" else ("mysql", "mariadb")
    for scheme in schemes:
        with mq.connect(f"{scheme}://{url.partition('://')[2]}") as queue:
            assert queue.send("orders")


@pytest.mark.parametrize("target", [":memory:", "sqlite://", sa.create_engine("sqlite://")])
def test_a_database_in_memory_is_refused(target):
    with pytest.raises(mq.SettingsError, match="plain file"):
        mq.connect(target)


def test_with_no_settings_the_library_names_the_ways_and_creates_nothing(folder):
    for open_queue in (mq.connect, mq.default_queue):
        with pytest.raises(mq.SettingsError, match=r"MQ_URL.*mq\.toml"):
            open_queue()
    assert list(folder.iterdir()) == []


@sqlite_only
def test_all_threads_share_one_default_queue(url, monkeypatch):
    monkeypatch.setenv("MQ_URL", url)
    assert set(in_parallel(*[mq.default_queue] * 8)) == {mq.default_queue()}
    mq.default_queue().close()


@sqlite_only
def test_use_overrides_it_for_the_block_and_for_this_thread_alone(queue, folder):
    with mq.connect(folder / "other.db") as other, mq.use(queue):
        with pytest.raises(RuntimeError), mq.use(other) as used:
            assert mq.default_queue() is used is other
            raise RuntimeError
        assert mq.default_queue() is queue
        assert in_background(mq.default_queue).exception(30)
    with pytest.raises(mq.SettingsError):
        mq.default_queue()


def test_each_task_may_use_a_queue_of_its_own(folder):
    async def send_through(name):
        with mq.connect(folder / name) as queue, mq.use(queue):
            await asyncio.sleep(0)
            await mq.default_queue().asend("orders", name)
            return drain(queue, "orders")

    async def main():
        return await asyncio.gather(send_through("a.db"), send_through("b.db"))

    assert asyncio.run(main()) == [["a.db"], ["b.db"]]
