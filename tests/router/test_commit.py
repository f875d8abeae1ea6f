"""When the router commits, on a real database whose syncs are made slow."""

import asyncio
import time
from contextlib import closing

import pytest

from peerpost.host.paths import Paths
from peerpost.router import commit
from peerpost.store.database import Database, open_database


class Writer:
    def __init__(self, group, database):
        self._group, self._database = group, database
        self.is_answered = asyncio.Event()
        self.flush = self.is_answered.set

    def write(self):
        self.is_answered.clear()
        self._group.heard_from(self)
        self._database.begin()
        self._group.flush_after(self)


@pytest.fixture
def database(monkeypatch):
    real = Database.commit
    with closing(open_database(Paths())) as database:
        monkeypatch.setattr(Database, "commit", lambda self: (real(self), time.sleep(0.003)))
        yield database


async def two_that_shared_a_sync(database):
    group = commit.GroupCommit(database)
    first, second = Writer(group, database), Writer(group, database)
    first.write()
    second.write()
    await first.is_answered.wait()
    assert second.is_answered.is_set()
    return first, second


def test_after_a_slow_sync_the_next_waits_for_those_that_it_answered(database, monkeypatch):
    monkeypatch.setattr(commit, "_SHARE_OF_A_SYNC_TO_WAIT", 1e9)
    monkeypatch.setattr(commit, "_LONGEST_WAIT_SECS", 3600)

    async def run():
        first, second = await two_that_shared_a_sync(database)
        first.write()
        for _ in range(10):
            await asyncio.sleep(0)
        assert database.in_transaction and not first.is_answered.is_set()
        second.write()
        await first.is_answered.wait()
        assert second.is_answered.is_set() and not database.in_transaction

    asyncio.run(run())


def test_it_does_not_wait_for_ever(database, monkeypatch):
    monkeypatch.setattr(commit, "_SHARE_OF_A_SYNC_TO_WAIT", 1e9)

    async def run():
        first, _ = await two_that_shared_a_sync(database)
        first.write()
        await first.is_answered.wait()
        assert not database.in_transaction

    asyncio.run(run())
