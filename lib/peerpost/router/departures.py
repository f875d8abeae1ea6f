"""What the relay collects: letters, receipts that this node owes, and its card."""

import asyncio
import time
from collections import defaultdict

import msgspec

from peerpost.core.delivery import FINISHED, Message, State
from peerpost.core.frames import Collect
from peerpost.core.nodes import HEARTBEAT_SECS, Letter, Packet, Receipt
from peerpost.core.recipients import RELAY_ID, RELAY_MAILBOX
from peerpost.router import cards
from peerpost.router.connection import Connection, Promise
from peerpost.router.office import Office

_MOST = 500  # letters in one answer, and receipts
_DETAIL_CHARS = 8_000


class Departures:
    """A letter stays queued until its receipt comes, so each new connection gets all again."""

    def __init__(self, office: Office) -> None:
        self._office = office
        self._connection: Connection | None = None
        self._promise: Promise | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._collected_through = 0
        self._card = (0, 0.0)  # the revision last given, and when
        self._news: dict[str, tuple[str, Receipt]] = {}  # by message, with its node

    def attach(self, connection: Connection) -> None:
        office = self._office
        if self._connection is None:  # a machine on its own pays for none of this
            office.ledger.observers.append(self._observe)
            office.commit.before.append(self._dispatch)
        self._finish()
        self._connection, self._card = connection, (0, 0.0)
        self.start_over()
        for message_id in office.remotes.table.owed():
            if (message := office.messages.get(message_id)) is None:
                office.remotes.table.settle(message_id)
            elif message.state in FINISHED or message.attachments:
                self.tell(message)

    def start_over(self) -> None:
        self._collected_through = 0
        self._office.commit.soon()

    def collect(self, connection: Connection, frame: Collect) -> None:
        remotes = self._office.remotes
        for message_id, retries in frame.settled:
            if retries == remotes.retries[message_id]:
                remotes.table.settle(message_id)
        self._finish()
        if connection is not self._connection:
            self.attach(connection)
        self._promise, connection.end_waiting = connection.promise(), self._finish
        commit = self._office.commit
        self._timer = self._office.service.loop.call_later(HEARTBEAT_SECS, commit.soon)
        commit.soon()

    def tell(self, message: Message, why: str = "", *, woke: bool = False) -> None:
        """Let the node of its sender know how it stands."""
        office = self._office
        # A reply ends a wait by itself, and one with files may come after this.
        is_done = bool(message.done) and all(
            answer.state is State.FAILED for answer in office.messages.answers(message.id)
        )
        detail = (message.detail or why)[:_DETAIL_CHARS]
        retries = office.remotes.retries[message.id]
        receipt = Receipt(message.id, message.state, detail, is_done, woke, retries)
        self.post(office.remotes.locate(message.sender)[0], receipt)

    def post(self, node: str, receipt: Receipt) -> None:
        self._news[receipt.id] = (node, receipt)
        self._office.commit.soon()

    def _observe(self, message: Message) -> None:
        is_news = message.state is not State.QUEUED or message.detail
        if message.sender < RELAY_ID and is_news:
            self.tell(message)

    def _dispatch(self) -> None:
        office = self._office
        if self._promise is None:
            return
        packets: defaultdict[str, Packet] = defaultdict(Packet)
        waiting = office.messages.waiting(RELAY_MAILBOX, after=self._collected_through)
        for _, message in zip(range(_MOST), waiting, strict=False):
            node, recipient = office.remotes.locate(message.recipient)
            packets[node].letters.append(self._letter(message, recipient))
            self._collected_through = message.seq
        for message_id in list(self._news)[:_MOST]:
            node, receipt = self._news.pop(message_id)
            packets[node].receipts.append(receipt)
        revision, given_at = self._card
        if revision != office.directory.revision or time.time() - given_at > HEARTBEAT_SECS - 1:
            self._card = (office.directory.revision, time.time())
            held = office.identities.held_services
            self._finish(packets=packets, entries=cards.entries_of(office.directory, held))
        elif packets:
            self._finish(packets=packets)

    def _finish(self, **outgoing: object) -> None:
        promise, self._promise = self._promise, None
        if self._timer is not None:
            self._timer.cancel()
        if promise is not None:
            promise.connection.end_waiting = None
            promise.keep({"status": "ok"} | outgoing)

    def _letter(self, message: Message, recipient: tuple[int, str]) -> Letter:
        origin = msgspec.json.decode(message.origin)
        del origin["node"]
        return Letter(
            id=message.id,
            ts=message.ts,
            sender=(message.sender, self._office.directory.by_id[message.sender].address),
            from_name=message.from_name,
            from_runtime=message.from_runtime,
            intelligence=message.intelligence,  # type: ignore[arg-type]
            verified=bool(message.verified),
            origin=origin,
            recipient=recipient,
            runtime=message.runtime,
            body=message.body,
            topic=message.topic,
            in_reply_to=message.in_reply_to or None,
            wake=bool(message.wake),
            hops=message.hops,
            attachments=tuple(filter(None, message.attachments.split("\n"))),
            retries=self._office.remotes.retries[message.id],
            has_arrived=bool(message.attempts),
        )
