import re
import stat
from contextlib import closing

import pytest
from filelock import FileLock

from peerpost.core.delivery import Message
from peerpost.core.errors import Refusal
from peerpost.host.paths import Paths
from peerpost.store.database import open_database
from peerpost.store.messages import Messages
from peerpost.store.recipients import StoredDirectory
from peerpost.store.schema import FORMAT_VERSION


@pytest.fixture
def database(office):
    with closing(open_database(Paths())) as database:
        yield database


def test_it_is_private_versioned_and_fully_synced(office, database):
    def pragma(name):
        return database.execute(f"PRAGMA {name}").fetchone()[0]

    assert (pragma("journal_mode"), pragma("synchronous")) == ("wal", 2)
    assert pragma("user_version") == FORMAT_VERSION
    assert {stat.S_IMODE(path.stat().st_mode) for path in office.state.glob("*.db*")} == {0o600}


def test_a_newer_format_is_refused_untouched(office):
    with closing(open_database(Paths())) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (office.state / "peerpost.db").read_bytes()
    with pytest.raises(Refusal, match="upgrade peerpost"):
        open_database(Paths())
    assert "upgrade peerpost" in office.refusal("list", code=75)["detail"]
    assert (office.state / "peerpost.db").read_bytes() == before


def test_the_statements_of_a_message_s_life_neither_scan_nor_sort(database):
    statements = []
    messages, directory = Messages(database), StoredDirectory(database)
    message = Message("id", "ts", 1, "name", "shell", "absent", 0, "{}", "body")
    database.set_trace_callback(statements.append)
    messages.has("id")
    messages.with_key(1, "name", "key")
    messages.newest_unanswered(1, 2)
    messages.turn_hops(1, since=0)
    messages.insert(message)
    messages.mark_answered("id")
    list(messages.waiting("1", after=5))
    list(messages.waking("1"))
    messages.get("id")
    messages.answers("id")
    messages.update(message)
    messages.readdress(message)
    messages.move_to_end(message)
    directory.refresh()
    database.set_trace_callback(None)
    searches = [each for each in statements if " WHERE " in each]
    assert len(searches) == 13
    for statement in searches:
        plan = [step[3] for step in database.execute(f"EXPLAIN QUERY PLAN {statement}")]
        assert len(plan) == 1 and re.match(r"SEARCH \w+ USING (?!AUTOMATIC)", plan[0]), statement


def test_a_commit_at_leisure_takes_on_a_checkpoint_that_is_nearly_due(office, database):
    def grows_after(commit, pages):
        before = (office.state / "peerpost.db").stat().st_size
        database.begin()
        database.execute("INSERT INTO repeats VALUES (random(), hex(zeroblob(?)))", [pages * 2046])
        commit()
        return (office.state / "peerpost.db").stat().st_size > before

    assert not grows_after(database.commit_at_leisure, 1)
    assert not grows_after(database.commit, 940)
    assert grows_after(database.commit_at_leisure, 1)


def test_a_writer_that_is_suspended_in_its_turn_stops_no_other(office, database):
    with FileLock(office.state / "locks/begin.lock"):
        database.write("INSERT INTO repeats VALUES (?, ?)", ("a", "b"))
    assert office.query("SELECT * FROM repeats") == [("a", "b")]
