"""A pool's mail waits in its own mailbox, and each message goes to the next free member."""

from itertools import islice

from peerpost.core.delivery import FINISHED, Message, State
from peerpost.core.errands import Check
from peerpost.core.recipients import ENDED, Kind, Presence, Recipient
from peerpost.daemon import errands
from peerpost.host import files
from peerpost.router import groups
from peerpost.router.intake import passage_of
from peerpost.router.office import Office

_LOOKAHEAD = 100  # how far past mail that no free member may take


class Pools:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._with_mail: set[int] = set()
        self._owing: set[str] = set()  # mailboxes that must give back what is still in hand
        self._is_stirred = False
        office.ledger.observers.append(self._observe)
        office.seat_observers.append(self._take_back)
        office.on_departure = self._note_departure
        office.commit.before.insert(0, self._deal)

    def recover(self) -> None:
        office = self._office
        for mailbox, recipient in office.messages.backlog():
            if office.directory.by_id[recipient].kind is Kind.GROUP:
                self._with_mail.add(recipient)
            elif mailbox:
                self._take_back(mailbox)
        self.stir()

    def stir(self) -> None:
        if self._with_mail:
            self._is_stirred = True
            self._office.commit.soon()

    def _observe(self, message: Message) -> None:
        if message.pool == message.recipient != 0:
            self._with_mail.add(message.pool)
            self.stir()
        elif message.state in FINISHED:
            self.stir()

    def _deal(self) -> None:
        for mailbox in list(self._owing):
            self._take_back(mailbox)
        if not self._is_stirred:
            return
        self._is_stirred = False
        office = self._office
        for pool in [office.directory.by_id[each] for each in self._with_mail]:
            # The one that has rested longest goes first.
            members = sorted(groups.members_of(office, pool)[0], key=lambda each: each.since)
            free = [member for member in members if self._is_free(member)]
            if next(office.messages.waiting(pool.mailbox), None) is None:
                self._with_mail.discard(pool.id)
            for message, taker in self._pair(pool, free):
                self._move(message, taker)

    def _pair(self, pool: Recipient, free: list[Recipient]) -> list[tuple[Message, Recipient]]:
        pairs = []
        for message in islice(self._office.messages.waiting(pool.mailbox), len(free) + _LOOKAHEAD):
            if not free:
                break
            if taker := next((each for each in free if groups.may_take(each, message)), None):
                free.remove(taker)
                pairs.append((message, taker))
        return pairs

    def _is_free(self, member: Recipient) -> bool:
        office = self._office
        if member.paused or next(office.messages.waking(member.mailbox), None):
            return False
        if member.kind is Kind.SERVICE:
            return member.id in office.identities.held_services
        return member.state is Presence.ASLEEP or (
            member.state is Presence.ALIVE and not member.task
        )

    def _note_departure(self, mailbox: str) -> None:
        owner = self._office.directory.owner(mailbox)
        if owner.kind is Kind.SERVICE and owner.id not in self._office.identities.held_services:
            self._take_back(mailbox, has_left=True)

    def _take_back(self, mailbox: str, *, has_left: bool = False) -> None:
        """A member that cannot start gives its message back, which keeps its place."""
        office = self._office
        member = office.directory.owner(mailbox)
        is_stuck = member.state is Presence.STARTING and member.waiting_for
        self._owing.discard(mailbox)
        if has_left or is_stuck or member.state in (Presence.STOPPED, *ENDED):
            for message in office.messages.dealt(mailbox):
                if office.directory.by_id[message.pool].state in ENDED or self._has_run(message):
                    continue
                if message.id in office.claims.by_id:
                    self._owing.add(mailbox)
                elif message.state is State.QUEUED:
                    self._move(message, office.directory.by_id[message.pool])
        self.stir()

    def _has_run(self, task: Message) -> bool:
        """A command may have finished while no drainer was there to collect its output."""
        folder = f"{self._office.service.paths.tasks}/{task.mailbox}/{task.id}"
        return files.read_file(f"{folder}/result") == b"exit 0"

    def _move(self, message: Message, to: Recipient) -> None:
        self._office.mailboxes[to.mailbox].claimed_through = 0
        self._office.ledger.readdress(message, to)
        # Only now is it known which agent owes a human the answer.
        if (passage := passage_of(self._office, message)).direction == "human_to_agent":
            self._office.service.spawn(errands.ask(self._office.service, "guard", Check(passage)))
