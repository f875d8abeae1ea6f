"""Answering a send: at once, or when its recipient has had time to confirm."""

from collections.abc import Callable

from peerpost.core.delivery import FINISHED, WAITING, Message, State
from peerpost.core.recipients import RELAY_MAILBOX, Presence
from peerpost.core.sessions import START_SECS
from peerpost.daemon.service import Service
from peerpost.daemon.watcher import Cancel
from peerpost.router import answers
from peerpost.router.claims import Claims
from peerpost.router.connection import Promise
from peerpost.router.mailboxes import Mailboxes
from peerpost.router.receipts import Receipts
from peerpost.store.recipients import StoredDirectory

_NOT_UP = (Presence.ASLEEP, Presence.STARTING)


class _WaitingSender:
    def __init__(self, message: Message, promise: Promise, *, until_finished: bool) -> None:
        self.message = message
        self.promise = promise
        self.until_finished = until_finished
        self.found_asleep = False
        self.cancel_timer: Cancel = lambda: None


class Reports:
    def __init__(
        self,
        service: Service,
        directory: StoredDirectory,
        claims: Claims,
        mailboxes: Mailboxes,
        receipts: Receipts,
    ) -> None:
        self.patience_afar: Callable[[Message], float] = lambda _: 0
        self._service = service
        self._directory = directory
        self._claims = claims
        self._mailboxes = mailboxes
        self._receipts = receipts
        self._senders: dict[str, list[_WaitingSender]] = {}
        # One who waits for the end is looked at only when its message or a recipient changes.
        self._to_look_at: set[str] = set()
        self._revision = directory.revision

    def report(self, message: Message, promise: Promise, node: str, wait: float | None) -> None:
        if message.state in WAITING and (wait or (wait is None and self._is_on_its_way(message))):
            sender = _WaitingSender(message, promise, until_finished=bool(wait))
            owner = self._directory.owner(message.mailbox)
            sender.found_asleep = owner.converses and owner.state in _NOT_UP
            confirm_secs = self._service.settings.current().confirm_secs
            secs = wait or confirm_secs + START_SECS * sender.found_asleep
            if not wait and message.mailbox == RELAY_MAILBOX:
                secs = self.patience_afar(message)
            sender.cancel_timer = self._service.loop.call_later(secs, self._give_up, sender).cancel
            self._senders.setdefault(message.id, []).append(sender)
            self._to_look_at.add(message.id)
        else:
            promise.keep(answers.result(message, node, self._mailboxes.why_waiting(message)))

    def observe(self, message: Message) -> None:
        for sender in self._senders.get(message.id, ()):
            sender.message = message
            self._to_look_at.add(message.id)

    def note_wake(self, message_id: str) -> None:
        """Its recipient was asleep, on another node."""
        for sender in self._senders.get(message_id, ()):
            sender.found_asleep = True

    def answer_senders(self) -> None:
        if self._revision != self._directory.revision:
            self._revision = self._directory.revision
            self._to_look_at.update(self._senders)
        message_ids, self._to_look_at = self._to_look_at, set()
        for message_id in message_ids:
            for sender in list(self._senders.get(message_id, ())):
                owner = self._directory.owner(sender.message.mailbox)
                sender.found_asleep |= owner.converses and owner.state in _NOT_UP
                if sender.message.state in FINISHED or not (
                    sender.until_finished or self._is_on_its_way(sender.message)
                ):
                    self._answer(sender)
                elif not sender.until_finished:
                    self._to_look_at.add(message_id)

    def forget_senders(self) -> None:
        for senders in self._senders.values():
            for sender in senders:
                sender.cancel_timer()
        self._senders.clear()

    def _is_on_its_way(self, message: Message) -> bool:
        if message.mailbox == RELAY_MAILBOX:
            return bool(self.patience_afar(message))
        return (
            self._directory.owner(message.mailbox).converses
            and message.state is State.QUEUED
            and not message.detail
            and not self._mailboxes.why_waiting(message)
        )

    def _give_up(self, sender: _WaitingSender) -> None:
        message_id = sender.message.id
        # After a wake the handover may be young, and has a clock of its own.
        is_late = not sender.until_finished and not sender.found_asleep
        if is_late and self._claims.drainer_has(message_id):
            self._receipts.mark_overdue([self._claims.by_id[message_id].message])
        self._answer(sender)

    def _answer(self, sender: _WaitingSender) -> None:
        message = sender.message
        sender.cancel_timer()
        self._senders[message.id].remove(sender)
        if not self._senders[message.id]:
            del self._senders[message.id]
        node = self._service.settings.current().node
        result = answers.result(message, node, self._mailboxes.why_waiting(message))
        result["woke"] = sender.found_asleep and message.state is State.DELIVERED
        if message.state is State.QUEUED and sender.found_asleep:
            result.setdefault("detail", "its session is starting")
        if sender.until_finished and message.state not in FINISHED:
            result["timed_out"] = True
        sender.promise.keep(result)
