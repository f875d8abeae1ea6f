"""Reading back what has happened. The router writes it; a reader never holds the router up."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import astuple

from peerpost.core.delivery import Message
from peerpost.core.history import Happening
from peerpost.store.database import Database
from peerpost.store.messages import SELECT, from_row


class Search(msgspec.Struct, frozen=True, kw_only=True):
    parties: tuple[frozenset[int], ...] = ()  # each must include one of a message's two ends
    topic: str = ""
    text: str = ""
    since: float = 0
    until: float = float("inf")


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        database.create_function("fold", 1, str.casefold, deterministic=True)

    def note(self, happening: Happening) -> None:
        self._database.begin()
        self._database.execute(
            "INSERT INTO happenings VALUES (NULL, ?, ?, ?, ?, ?, ?)", astuple(happening)[1:]
        )

    def ends(self) -> tuple[int, int]:
        """The places of the newest message and the newest happening."""
        query = "SELECT (SELECT max(seq) FROM messages), (SELECT max(seq) FROM happenings)"
        messages, happenings = self._database.execute(query).fetchone()
        return messages or 0, happenings or 0

    def messages(self, search: Search, after: int, through: int) -> Iterator[Message]:
        """Newest first."""
        tests = [f"(sender IN ({ids}) OR recipient IN ({ids}))" for ids in _id_lists(search)]
        tests += ["instr(fold(topic), fold(:topic))"] * bool(search.topic)
        tests += [_holds_text("body", search)] * bool(search.text)
        return map(from_row, self._newest(SELECT, "queued_at", tests, search, after, through))

    def happenings(self, search: Search, after: int, through: int) -> Iterator[Happening]:
        tests = [f"recipient IN ({ids})" for ids in _id_lists(search)]
        tests += ["0"] * bool(search.topic)
        tests += [_holds_text("what || ' ' || detail", search)] * bool(search.text)
        rows = self._newest("SELECT * FROM happenings", "at", tests, search, after, through)
        return (Happening(*row) for row in rows)

    def about(self, message_id: str) -> list[Happening]:
        query = "SELECT * FROM happenings WHERE message_id = ? AND message_id != '' ORDER BY seq"
        return [Happening(*row) for row in self._database.execute(query, (message_id,))]

    def forget(self, before: float) -> None:
        self._database.begin()
        self._database.execute("DELETE FROM happenings WHERE at < ?", (before,))

    def _newest(
        self, select: str, time: str, tests: list[str], search: Search, after: int, through: int
    ) -> Iterator[Any]:
        bounds = f"seq > :after AND seq <= :through AND {time} BETWEEN :since AND :until"
        values = msgspec.structs.asdict(search) | {"after": after, "through": through}
        query = f"{select} WHERE {' AND '.join([bounds, *tests])} ORDER BY seq DESC"
        return self._database.execute(query, values)


def _id_lists(search: Search) -> list[str]:
    return [",".join(map(str, party)) for party in search.parties]


def _holds_text(column: str, search: Search) -> str:
    """SQLite's own `lower` is several times faster, and knows only ASCII."""
    fold = "lower" if search.text.isascii() else "fold"
    return f"instr({fold}({column}), {fold}(:text))"
