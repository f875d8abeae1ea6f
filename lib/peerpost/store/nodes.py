"""The router's tables of other nodes. Writes join its open transaction."""

from collections import Counter

import msgspec

from peerpost.core.nodes import Card
from peerpost.store.database import Database


class Nodes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def cards(self) -> list[tuple[str, Card, float]]:
        rows = self._database.execute("SELECT name, card, seen FROM nodes")
        return [(name, msgspec.json.decode(card, type=Card), seen) for name, card, seen in rows]

    def put_card(self, node: str, card: Card, seen: float) -> None:
        text = msgspec.json.encode(card).decode()
        self._write("INSERT OR REPLACE INTO nodes VALUES (?, ?, ?)", node, text, seen)

    def forget_cards(self) -> None:
        self._write("DELETE FROM nodes")

    def remotes(self) -> list[tuple[int, str, int]]:
        """Each one's id here, its NAME@NODE, and its id there."""
        return self._database.execute("SELECT id, address, far_id FROM remotes").fetchall()

    def add_remote(self, own_id: int, address: str, far_id: int) -> None:
        self._write("INSERT INTO remotes VALUES (?, ?, ?)", own_id, address, far_id)

    def owed(self) -> list[str]:
        """The messages from other nodes whose last receipt the server has yet to get."""
        return [each for (each,) in self._database.execute("SELECT message_id FROM owed")]

    def owe(self, message_id: str) -> None:
        self._write("INSERT OR IGNORE INTO owed VALUES (?)", message_id)

    def settle(self, message_id: str) -> None:
        self._write("DELETE FROM owed WHERE message_id = ?", message_id)

    def is_owed(self, message_id: str) -> bool:
        query = "SELECT 1 FROM owed WHERE message_id = ?"
        return self._database.execute(query, (message_id,)).fetchone() is not None

    def retries(self) -> Counter[str]:
        return Counter(dict(self._database.execute("SELECT * FROM retries").fetchall()))

    def put_retries(self, message_id: str, count: int) -> None:
        self._write("INSERT OR REPLACE INTO retries VALUES (?, ?)", message_id, count)

    def _write(self, statement: str, *values: object) -> None:
        self._database.begin()
        self._database.execute(statement, values)
