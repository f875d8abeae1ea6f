"""Which connection has which message in hand. Claims live in memory and end with it."""

import time
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from peerpost.core.delivery import Message
from peerpost.router.connection import Connection


class Claim(msgspec.Struct, gc=False):
    message: Message
    connection: Connection
    by_asker: bool  # a reply that an `ask` or `wait` took
    is_gathered: bool = False  # and keeps until other replies have come too


class Claims:
    def __init__(self) -> None:
        self.by_id: dict[str, Claim] = {}
        self._by_mailbox: defaultdict[str, dict[str, Claim]] = defaultdict(dict)
        self._by_connection: defaultdict[Connection, dict[str, Claim]] = defaultdict(dict)
        self._questions: defaultdict[tuple[str, int], dict[str, Message]] = defaultdict(dict)

    def add(self, message: Message, connection: Connection, *, by_asker: bool = False) -> None:
        message.handed_at = time.time()
        claim = self.by_id[message.id] = Claim(message, connection, by_asker)
        self._by_mailbox[message.mailbox][message.id] = claim
        self._by_connection[connection][message.id] = claim
        if message.awaits_answer:
            self._questions[message.mailbox, message.sender][message.id] = message

    def drop(self, message_id: str) -> None:
        self.close_question(message_id)
        if (claim := self.by_id.pop(message_id, None)) is not None:
            del self._by_mailbox[claim.message.mailbox][message_id]
            held = self._by_connection[claim.connection]
            del held[message_id]
            if not held:
                del self._by_connection[claim.connection]

    def in_mailbox(self, mailbox: str) -> dict[str, Claim]:
        return self._by_mailbox.get(mailbox, {})

    def questions(self, mailbox: str, sender: int) -> Iterator[Message]:
        """That sender's mail in hand which is not known to be answered, the latest first."""
        return reversed(self._questions.get((mailbox, sender), {}).values())

    def close_question(self, message_id: str) -> None:
        if (claim := self.by_id.get(message_id)) is not None:
            ends = claim.message.mailbox, claim.message.sender
            self._questions[ends].pop(message_id, None)
            if not self._questions[ends]:
                del self._questions[ends]

    def of(self, connection: Connection) -> list[Claim]:
        return list(self._by_connection.get(connection, {}).values())

    def drainer_works_on(self, mailbox: str) -> bool:
        return any(claim.connection.is_drainer for claim in self.in_mailbox(mailbox).values())

    def drainer_has(self, message_id: str) -> bool:
        claim = self.by_id.get(message_id)
        return claim is not None and claim.connection.is_drainer
