"""Handing waiting mail to whoever polls for it, and calling the drainer for agents' mail."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from peerpost.core import delivery
from peerpost.core.config import overridden
from peerpost.core.delivery import FINISHED, WAITING, Message
from peerpost.core.directory import Directory
from peerpost.core.errands import Drain
from peerpost.core.errors import Refusal
from peerpost.core.recipients import AGENTS, ENDED, Kind, Presence, Recipient
from peerpost.daemon import errands
from peerpost.daemon.service import Service
from peerpost.daemon.watcher import Cancel
from peerpost.router import answers
from peerpost.router.claims import Claims
from peerpost.router.commit import GroupCommit
from peerpost.router.connection import Promise
from peerpost.store.messages import Messages

# One answer stops growing here: for what a model will read in one turn, and for a program.
_TURN_CHARS = 100_000
_BATCH_CHARS = 500_000
_PULLING = (Kind.SERVICE, Kind.OPERATOR)
_FIRST_RECALL_SECS = 0.1
_LONGEST_RECALL_SECS = 30
_log = logging.getLogger(__name__)


class Poller:
    def __init__(self, promise: Promise, most: int, *, quiet_only: bool = False) -> None:
        self.promise = promise
        self.connection = promise.connection
        self.most = most
        self.quiet_only = quiet_only
        self.timer: asyncio.TimerHandle | None = None


class Mailbox:
    def __init__(self, name: str, newest_seq: int) -> None:
        self.name = name
        self.pollers: list[Poller] = []
        self.claimed_through = 0  # every waiting message up to this place is claimed
        self.offered_through = newest_seq  # none after this place was ever handed out
        self.paused_until = 0.0  # by the monotonic clock, as is `recall_at`
        self.obstacle = ""  # what the consumer last said stands in the way
        self.reservations: list[str] = []  # why nothing may be handed over now
        self.drainer_called = False
        self.is_waking = False
        self.recall_at = 0.0  # when to call a drainer that did not answer
        self.recall_secs = _FIRST_RECALL_SECS
        self.cancel_timer: Cancel = lambda: None


class Mailboxes:
    def __init__(
        self,
        service: Service,
        directory: Directory,
        messages: Messages,
        claims: Claims,
        commit: GroupCommit,
        wake: Callable[[str], Awaitable[None]],
    ) -> None:
        self.on_handover: Callable[[list[Message]], None] = lambda _: None
        self.obstacle_afar: Callable[[int], str] = lambda _: ""
        self._service = service
        self._directory = directory
        self._messages = messages
        self._claims = claims
        self._commit = commit
        self._wake = wake
        self._seq_at_start = messages.last_seq
        self._boxes: dict[str, Mailbox] = {}
        self._stirred: dict[str, None] = {}

    def __getitem__(self, name: str) -> Mailbox:
        if name not in self._boxes:
            self._boxes[name] = Mailbox(name, self._seq_at_start)
        return self._boxes[name]

    def observe(self, message: Message) -> None:
        if message.state in FINISHED:
            self._claims.drop(message.id)
        if message.in_reply_to and not message.is_notice:
            self._claims.close_question(message.in_reply_to)
        if message.mailbox:
            self._stirred[message.mailbox] = None

    def stir(self, name: str) -> None:
        self._stirred[name] = None
        self._commit.soon()

    def put_back(self, message: Message) -> None:
        self._claims.drop(message.id)
        self[message.mailbox].claimed_through = 0
        self.stir(message.mailbox)

    def forget_places(self) -> None:
        """After a rollback: what was finished may be waiting again."""
        for mailbox in self._boxes.values():
            mailbox.claimed_through = 0

    @contextmanager
    def reserved(self, name: str, why: str) -> Iterator[None]:
        self[name].reservations.append(why)
        try:
            yield
        finally:
            self[name].reservations.remove(why)
            self.stir(name)

    def poll(self, name: str, poller: Poller, wait_secs: float) -> None:
        mailbox = self[name]
        if self._offer(mailbox, poller):
            return
        if not wait_secs:
            poller.promise.keep(answers.TIMEOUT)
            return

        def time_out() -> None:
            self._dismiss(mailbox, poller)
            poller.promise.keep(answers.TIMEOUT)

        # An agent that asks for its own mail comes before the drainer.
        mailbox.pollers.insert(len(mailbox.pollers) if poller.connection.is_drainer else 0, poller)
        poller.timer = self._service.loop.call_later(wait_secs, time_out)
        poller.connection.end_waiting = time_out

    def dispatch(self) -> None:
        while self._stirred:
            mailbox = self[self._stirred.popitem()[0]]
            for poller in list(mailbox.pollers):
                if self._offer(mailbox, poller):
                    self._dismiss(mailbox, poller)
            self._plan(mailbox)

    def is_due(self, name: str) -> bool:
        """Whether the drainer would be given something from this mailbox now."""
        due_at = self._due_at(self[name])
        is_awake = not delivery.needs_waking(self._directory.owner(name))
        is_paused = time.monotonic() < self[name].paused_until
        return due_at is not None and due_at <= time.time() and is_awake and not is_paused

    def why_waiting(self, message: Message) -> str:
        if message.state not in WAITING:
            return ""
        if claim := self._claims.by_id.get(message.id):
            return "it goes with the other replies that are awaited" if claim.is_gathered else ""
        owner = self._directory.owner(message.mailbox)
        if owner.kind in _PULLING:
            return ""
        if owner.kind is Kind.SUBAGENT:
            return "the subagent gets this when it calls `inbox`; if it does not, its parent will"
        if owner.kind is Kind.HUMAN:
            return self[message.mailbox].obstacle
        if owner.kind is Kind.REMOTE:
            return self.obstacle_afar(message.recipient)
        if owner.kind not in AGENTS:
            return "it goes to the next member that is free" if owner.is_pool else ""
        if not message.wake:
            return "it starts no turn, and goes along with the next delivery"
        mailbox = self[message.mailbox]
        is_paused = time.monotonic() < max(mailbox.paused_until, mailbox.recall_at)
        is_obstructed = is_paused or self._claims.in_mailbox(mailbox.name)
        if owner.paused or owner.state is Presence.STOPPED:
            return delivery.why_it_waits(owner)
        obstacle = mailbox.obstacle if is_obstructed else ""
        return obstacle or max(mailbox.reservations, default="") or delivery.why_it_waits(owner)

    def _owner(self, mailbox: Mailbox) -> Recipient:
        return self._directory.owner(mailbox.name)

    def _dismiss(self, mailbox: Mailbox, poller: Poller) -> None:
        mailbox.pollers.remove(poller)
        poller.connection.end_waiting = None
        if poller.timer is not None:
            poller.timer.cancel()

    def _offer(self, mailbox: Mailbox, poller: Poller) -> bool:
        connection = poller.connection
        if connection.aborted:
            return False
        if time.monotonic() < mailbox.paused_until:
            return False
        if connection.is_drainer and not self.is_due(mailbox.name):
            return False
        batch = self._take(mailbox, poller)
        if not batch:
            return False
        frames = []
        for message in batch:
            self._claims.add(message, connection)
            frame = answers.deliver_frame(message)
            if message.seq <= mailbox.offered_through:
                frame["redelivered"] = True
            if message is not batch[-1]:
                frame["more"] = True
            frames.append(frame)
        mailbox.offered_through = max(mailbox.offered_through, batch[-1].seq)
        mailbox.obstacle, mailbox.recall_secs = "", _FIRST_RECALL_SECS
        poller.promise.keep(*frames)
        if connection.is_drainer:
            self.on_handover(batch)
        return True

    def _take(self, mailbox: Mailbox, poller: Poller) -> list[Message]:
        batch = []
        size = 0
        is_for_program = poller.connection.mailbox and not poller.connection.is_drainer
        most_chars = _BATCH_CHARS if is_for_program else _TURN_CHARS
        # What an agent takes for itself must not overtake the same sender's mail on the other path.
        in_hand = {} if poller.connection.mailbox else self._claims.in_mailbox(mailbox.name)
        ahead = {_writer(each.message) for each in in_hand.values() if each.connection.is_drainer}
        for message in self._messages.waiting(mailbox.name, after=mailbox.claimed_through):
            if message.id in self._claims.by_id:
                continue
            if (poller.quiet_only and message.wake) or (ahead and _writer(message) in ahead):
                ahead.add(_writer(message))
                continue
            batch.append(message)
            size += len(message.body) + len(message.attachments)
            # What an agent did not take is tried alone, so that it cannot fail others with it.
            is_suspect = poller.connection.is_drainer and message.attempts
            if len(batch) == poller.most or size >= most_chars or is_suspect:
                break
        if batch and not poller.quiet_only and not ahead:
            mailbox.claimed_through = batch[-1].seq
        return batch

    def _due_at(self, mailbox: Mailbox) -> float | None:
        owner = self._owner(mailbox)
        if owner.kind not in AGENTS or mailbox.reservations:
            return None
        if self._claims.drainer_works_on(mailbox.name):
            return None
        claims = self._claims.in_mailbox(mailbox.name)
        waking = (self._messages.waiting if owner.task else self._messages.waking)(mailbox.name)
        oldest = next((message for message in waking if message.id not in claims), None)
        if oldest is None:
            return None
        settings = overridden(self._service.settings.current(), owner.profile)
        return delivery.due_at(owner, oldest, settings.busy_wait_secs)

    def _plan(self, mailbox: Mailbox) -> None:
        """Call the drainer if mail is due, or set a timer for when it will be."""
        mailbox.cancel_timer()
        due_at = self._due_at(mailbox)
        now, secs = time.time(), mailbox.paused_until - time.monotonic()
        if due_at is not None:
            secs = max(secs, due_at - now, mailbox.recall_at - time.monotonic())
        if secs > 0:
            mailbox.cancel_timer = self._service.at(now + secs, lambda: self.stir(mailbox.name))
        elif due_at is not None:
            if not mailbox.is_waking and delivery.needs_waking(self._owner(mailbox)):
                mailbox.is_waking = True
                self._service.spawn(self._wake_owner(mailbox))
            if not mailbox.drainer_called:
                mailbox.drainer_called = True
                self._service.spawn(self._call_drainer(mailbox))

    async def _wake_owner(self, mailbox: Mailbox) -> None:
        with self._trying(mailbox):
            try:
                await self._wake(mailbox.name)
            finally:
                mailbox.is_waking = False

    async def _call_drainer(self, mailbox: Mailbox) -> None:
        with self._trying(mailbox):
            try:
                await errands.ask(self._service, "drainer", Drain(mailbox.name), timeout=None)
            finally:
                mailbox.drainer_called = False

    @contextmanager
    def _trying(self, mailbox: Mailbox) -> Iterator[None]:
        """What is refused is tried again, less and less often."""
        try:
            yield
        except Refusal as refusal:
            if self._owner(mailbox).state not in ENDED:
                _log.warning("mail for %s waits: %s", self._owner(mailbox).address, refusal.detail)
            mailbox.obstacle = refusal.detail
            mailbox.recall_at = time.monotonic() + mailbox.recall_secs
            mailbox.recall_secs = min(2 * mailbox.recall_secs, _LONGEST_RECALL_SECS)
        self.stir(mailbox.name)


def _writer(message: Message) -> tuple[int, str]:
    return message.sender, message.from_name
