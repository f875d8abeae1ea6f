"""The delivery, session and guard tables, on a real database, against models in plain words."""

import asyncio
import tempfile
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from peerpost.core import delivery, sessions
from peerpost.core.config import Profile
from peerpost.core.delivery import Message, State
from peerpost.core.errands import Check, Release
from peerpost.core.errors import Refusal
from peerpost.core.ids import new_id
from peerpost.core.policy import Passage
from peerpost.core.recipients import OPERATOR_ID, Kind, Presence, Process, Recipient, Seat
from peerpost.guard.main import Guard
from peerpost.host.paths import Paths
from peerpost.host.settings import SettingsFile
from peerpost.router.ledger import Ledger
from peerpost.store.database import open_database
from peerpost.store.messages import Messages
from peerpost.store.recipients import StoredDirectory


class OnDisk(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.paths = Paths(self._folder.name)
        self.settings = SettingsFile(self.paths.settings)
        self.database = open_database(self.paths)

    def reopen(self):
        self.database.close()
        self.database = open_database(self.paths)

    def teardown(self):
        self.database.close()
        self._folder.cleanup()


class Deliveries(OnDisk):
    """The model is each message's recipient, state and failures, in the order of the queue."""

    ids = Bundle("ids")

    def __init__(self):
        super().__init__()
        service = {"kind": Kind.SERVICE, "profile": Profile(kind="service")}
        saved = StoredDirectory(self.database).save(
            [Recipient(address=name, **service) for name in ("a", "b")]
        )
        self.recipients = {each.address: each for each in saved}
        self.model, self.committed = {}, {}
        self._start()

    def _start(self):
        self.messages = Messages(self.database)
        commit = SimpleNamespace(soon=lambda: None)  # the `commit` rule says when
        self.ledger = Ledger(self.messages, StoredDirectory(self.database), self.settings, commit)
        self.ledger.recount()

    @rule(target=ids, name=st.sampled_from("ab"), state=st.sampled_from(["queued", "held"]))
    def accept(self, name, state):
        to = self.recipients[name]
        message = Message(
            *(new_id(), "ts", OPERATOR_ID, "operator", "shell", "absent", 0, "{}", "body"),
            recipient=to.id,
            address=name,
            mailbox=to.mailbox,
            state=State(state),
        )
        self.ledger.add(message)
        self.model[message.id] = (name, state, 0)
        return message.id

    @rule(message_id=ids, event=st.sampled_from(delivery.Event))
    def befall(self, message_id, event):
        if message_id not in self.model:
            assert self.messages.get(message_id) is None
            return
        name, state, failures = self.model[message_id]
        message = self.ledger.find(message_id)
        if event == "fail":
            self.ledger.fail([message], "why")
        else:
            self.ledger.apply(message, event)
        if (state, event) in (("held", "release"), ("failed", "retry")):
            state = "queued"
            del self.model[message_id]  # it takes its place now
        elif event == "fail" and state not in ("delivered", "failed"):
            state, failures = "failed", failures + 1
        elif state in ("queued", "unconfirmed"):
            after = {"overdue": "unconfirmed", "defer": "queued", "confirm": "delivered"}
            state = after.get(event, state)
        self.model[message_id] = (name, state, failures)

    @rule()
    def commit(self):
        self.database.commit()
        self.committed = dict(self.model)

    @rule()
    def crash(self):
        self.reopen()
        self._start()
        self.model = dict(self.committed)

    @invariant()
    def each_has_its_state_and_a_notice_for_each_failure(self):
        for message_id, (_, state, failures) in self.model.items():
            assert self.ledger.find(message_id).state == state
            assert len(self.messages.answers(message_id)) == failures

    @invariant()
    def queues_and_counts_agree(self):
        for name, recipient in self.recipients.items():
            states = {each: state for each, (to, state, _) in self.model.items() if to == name}
            waiting = [each for each, state in states.items() if state in ("queued", "unconfirmed")]
            assert [each.id for each in self.messages.waiting(recipient.mailbox)] == waiting
            held = Counter(states.values())["held"]
            assert self.ledger.undelivered[recipient.id] == len(waiting) + held


class Guarding(OnDisk):
    """The model is the channel on which a human awaits each agent's answer, and since when."""

    holds = Bundle("holds")
    agents, humans = st.sampled_from([2, 3]), st.sampled_from([4, 5])
    channels = st.sampled_from(["sms", "chat"])

    def __init__(self):
        super().__init__()
        self.now, self.awaited = 1e9, {}
        self._loop = asyncio.new_event_loop()
        self.restart()

    def teardown(self):
        self._loop.close()
        super().teardown()

    def _ask(self, errand):
        with patch("time.time", lambda: self.now):
            return self._loop.run_until_complete(self.guard.perform(errand))

    def report_soon(self, describe):
        """The machine stands for the guard's service, which has no status line here."""

    def _passage(self, direction, sender, recipient, channel, hops=0, message_id=None):
        return Passage(
            message_id=message_id or new_id(),
            sender=sender,
            recipient=recipient,
            address="someone",
            direction=direction,
            channel=channel,
            hops=hops,
            max_hops=100,
        )

    def _answered(self, agent, human, channel):
        if self.awaited.get((agent, human), ("",))[0] == channel:
            del self.awaited[agent, human]

    @rule()
    def restart(self):
        self.guard = Guard(self)

    @rule(hours=st.sampled_from([1, 47, 48]))
    def wait(self, hours):
        self.now += hours * 3600

    @rule(human=humans, agent=agents, channel=channels)
    def human_writes(self, human, agent, channel):
        assert not self._ask(Check(self._passage("human_to_agent", human, agent, channel)))["hold"]
        self.awaited[agent, human] = (channel, self.now)

    @rule(
        target=holds,
        agent=agents,
        human=humans,
        channel=channels,
        hops=st.sampled_from([0, 100, 101]),
    )
    def agent_writes(self, agent, human, channel, hops):
        passage = self._passage("agent_to_human", agent, human, channel, hops)
        hold = self._ask(Check(passage))["hold"]
        there, since = self.awaited.get((agent, human), (channel, 0))
        if hops > 100:
            assert (hold.reason, hold.expires_at) == ("loop", 0)
        elif there != channel and self.now - since < 48 * 3600:
            assert (hold.reason, hold.expires_at) == ("origin", self.now + 15 * 60)
        else:
            assert hold is None
            self._answered(agent, human, channel)
        return SimpleNamespace(passage=passage, reason=hold and hold.reason, is_held=True)

    @rule(held=holds, by=st.sampled_from([OPERATOR_ID, 2, 3]), channel=channels)
    def confirm(self, held, by, channel):
        agent, human = held.passage.sender, held.passage.recipient
        passage = self._passage("agent_to_human", agent, human, channel, 0, held.passage.message_id)
        release = Release(passage, by, by == OPERATOR_ID, held.is_held)
        if held.reason and (by == OPERATOR_ID or (held.reason, by) == ("origin", agent)):
            assert self._ask(release)["reason"] == held.reason
            if held.is_held:
                self._answered(agent, human, channel)
            held.is_held = False
        else:
            with pytest.raises(Refusal) as refused:
                self._ask(release)
            assert refused.value.error == ("forbidden" if held.reason else "not_found")

    @invariant()
    def the_same_pairs_are_armed(self):
        rows = self.database.execute("SELECT agent, human, channel FROM armed")
        assert set(rows) == {(*pair, channel) for pair, (channel, _) in self.awaited.items()}


class Seats(OnDisk):
    """A peer's seat. The model is whether it is stopped, what its session does, and its crashes."""

    def __init__(self):
        super().__init__()
        peer = Recipient(address="p", kind=Kind.PEER, runtime="claude")
        (self.peer,) = StoredDirectory(self.database).save([peer])
        self.seat, self.now = Seat(), 1e9
        self.is_stopped, self.session, self.dialog, self.crashes = False, None, "", []

    @rule(secs=st.sampled_from([1, 140, 300]))
    def wait(self, secs):
        self.now += secs

    @precondition(lambda self: not self.session and not self.is_stopped)
    @rule()
    def launch(self):
        process = Process(100, int(self.now))
        host = sessions.Host(key="k", mailbox="m", process=process, terminal="t", endpoint="e")
        self.seat, self.session = sessions.launched(self.seat, host, self.now), "starting"

    @precondition(lambda self: self.session)
    @rule(busy=st.booleans(), dialog=st.sampled_from(["", "permission"]))
    def sight(self, busy, dialog):
        place = {"runtime": "claude", "conversation": "c", "label": "l", "dir": "/"}
        seen = sessions.Sighting(**place, process=Process(101, 0), busy=busy, waiting_for=dialog)
        self.seat = sessions.sighted(self.seat, seen, self.now)
        self.session, self.dialog = "busy" if busy or dialog else "alive", dialog

    @precondition(lambda self: self.session)
    @rule(crash=st.sampled_from(["", "it was killed"]))
    def end(self, crash):
        self.seat = sessions.ended(self.seat, crash, self.now)
        if crash or self.session == "starting":
            self.crashes.append(self.now)
            self.is_stopped = sum(self.now - at < 300 for at in self.crashes) >= 3
        self.session, self.dialog = None, ""

    @precondition(lambda self: not self.is_stopped)
    @rule()
    def crash_at_start(self):
        if not self.session:
            self.launch()
        self.end("it was killed")

    @rule(event=st.sampled_from([sessions.Event.CLOSE, sessions.Event.STOP, sessions.Event.START]))
    def steer(self, event):
        self.seat = sessions.steered(self.seat, event, self.now)
        if event != "start" and self.session:  # a session that is told to end has not crashed
            self.seat = sessions.ended(self.seat, "it was killed", self.now)
            self.session, self.dialog = None, ""
        if event != "close":
            self.is_stopped, self.crashes = event == "stop", []

    @rule()
    def restart(self):
        StoredDirectory(self.database).save([self.peer.with_seat("claude", self.seat)])
        self.reopen()
        self.seat = StoredDirectory(self.database).by_id[self.peer.id].seat("claude")

    @invariant()
    def the_state_and_what_a_send_does_agree(self):
        assert self.seat.state == ("stopped" if self.is_stopped else self.session or "asleep")
        assert bool(sessions.crash_loop(self.seat)) == (self.is_stopped and bool(self.crashes))
        agent = self.peer.with_seat("claude", self.seat).on("claude")
        due = delivery.due_at(agent, SimpleNamespace(id="id", queued_at=1000), 120)
        if self.is_stopped or self.dialog or self.session == "starting":
            assert due is None
        else:
            assert due == (1120 if self.session == "busy" else 0)


class Instances(RuleBasedStateMachine):
    """A conversation of the user's is what it was last seen doing, until it leaves or expires."""

    def __init__(self):
        super().__init__()
        self.seat, self.model = Seat(state=Presence.ALIVE), "alive"

    @rule(event=st.sampled_from(["rest", "work", "leave", "expire"]))
    def befall(self, event):
        self.seat = sessions.apply(self.seat, sessions.Event(event), 0)
        if (self.model, event) != ("gone", "leave"):
            after = {"rest": "alive", "work": "busy", "leave": "parked", "expire": "gone"}
            self.model = after[event]
        assert self.seat.state == self.model


@pytest.mark.parametrize("machine", [Deliveries, Guarding, Seats, Instances])
def test_it_does_as_its_model(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=60, stateful_step_count=40))
