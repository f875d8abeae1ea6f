import pytest
from msgspec.structs import replace

from peerpost.core.config import Profile, Settings, overridden
from peerpost.core.delivery import Message, State
from peerpost.core.duties import Close, CutOff, Doze, duties
from peerpost.core.recipients import Kind, Presence, Process, Recipient

SETTINGS = Settings(idle_sleep_secs=50, quiet_secs=2, silent_secs=30, task_secs=400, dialog_secs=7)
PEER = Recipient(
    address="ada",
    kind=Kind.PEER,
    runtime="claude",
    state=Presence.ALIVE,
    host=Process(10, 1),
    since=1000,
)
WORKER = replace(PEER, task="T", task_at=1010, idle_at=1020)
OUT_OF_TIME = CutOff(1410, "the worker was cut off after task_secs (400)")


def due(agent, task=None, **changes):
    return list(duties(replace(agent, **changes), task, SETTINGS))


def task(state, finished_at=0):
    return Message(*[""] * 9, state=state, finished_at=finished_at)


@pytest.mark.parametrize(("idle_at", "at"), [(0, 1050), (1200, 1250)])
def test_an_idle_session_dozes_after_its_last_turn(idle_at, at):
    assert due(PEER, idle_at=idle_at) == [Doze(at)]


@pytest.mark.parametrize("state", sorted(set(Presence) - {Presence.ALIVE}))
def test_no_other_state_dozes(state):
    assert due(PEER, state=state) == []


def test_a_session_of_the_users_and_a_command_are_left_alone():
    assert due(PEER, host=None) == []
    assert due(WORKER, task(State.QUEUED), runtime="command", state=Presence.BUSY) == []


@pytest.mark.parametrize("state", [State.QUEUED, State.UNCONFIRMED])
def test_an_unfinished_task_is_cut_off_by_time_or_by_silence(state):
    assert due(WORKER, task(state), state=Presence.BUSY) == [OUT_OF_TIME]
    silent = CutOff(1050, "the worker did not reply for silent_secs (30)")
    assert due(WORKER, task(state)) == [OUT_OF_TIME, silent]


def test_a_dialog_is_silence_and_a_person_hears_of_it_first():
    tell, *rest = due(WORKER, task(State.QUEUED), state=Presence.BUSY, waiting_for="login dialog")
    assert rest == [
        OUT_OF_TIME,
        CutOff(1050, "the worker waited at a login dialog for silent_secs (30)"),
    ]
    assert tell.at == 1007


@pytest.mark.parametrize(("finished_at", "at"), [(1015, 1022), (1100, 1102)])
def test_a_finished_worker_closes_once_quiet_or_out_of_time(finished_at, at):
    done = task(State.DELIVERED, finished_at)
    assert due(WORKER, done) == [Close(1410), Close(at)]
    assert due(WORKER, done, state=Presence.BUSY) == [Close(1410)]


def test_a_worker_whose_task_has_failed_closes_at_once():
    assert due(WORKER, task(State.FAILED, 1100), state=Presence.BUSY) == [Close(0)]


@pytest.mark.parametrize("state", [Presence.STARTING, Presence.BUSY])
def test_a_dialog_is_told_with_the_way_to_see_it(state):
    (ours,) = due(PEER, state=state, waiting_for="trust dialog")
    assert ours.text == "ada is waiting for a person: trust dialog. `peerpost attach ada` shows it."
    (users,) = due(PEER, state=state, waiting_for="trust dialog", host=None, label="api")
    assert users.text.startswith("api (ada) is") and "`peerpost peek ada`" in users.text


@pytest.mark.parametrize(
    ("trouble", "clock", "words"),
    [
        ({"state": Presence.BUSY, "waiting_for": "trust dialog"}, "since", "trust dialog"),
        ({"state": Presence.BUSY, "error": "overloaded"}, "error_at", "API error: overloaded"),
        ({"state": Presence.STOPPED, "crashes": (1, 2, 3), "last_crash": "boom"}, "since", "boom"),
    ],
)
def test_the_same_trouble_is_one_occasion_and_the_next_is_another(trouble, clock, words):
    (first,), (later,), (another,) = (
        due(PEER, **trouble, **changes) for changes in ({}, {"idle_at": 2000}, {clock: 2000})
    )
    assert words in first.text
    assert first.occasion == later.occasion != another.occasion


@pytest.mark.parametrize("state", [Presence.ASLEEP, Presence.PARKED, Presence.STOPPED])
def test_the_troubles_of_a_closed_session_are_not_told(state):
    assert due(PEER, state=state, waiting_for="trust dialog", error="overloaded") == []


def test_a_profile_replaces_only_the_times_that_it_names():
    profile = Profile(runtimes=("claude",), idle_sleep_secs=5)
    assert overridden(SETTINGS, profile) == replace(SETTINGS, idle_sleep_secs=5)
    assert overridden(SETTINGS, None) == SETTINGS
