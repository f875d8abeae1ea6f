import pytest

from peerpost.core import names
from peerpost.core.directory import Directory
from peerpost.core.errors import Refusal
from peerpost.core.recipients import Kind, Presence, Recipient

A, B, C = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "abc")


@pytest.fixture
def resolve():
    directory = Directory()
    everyone = [
        ("Assistant", Kind.SERVICE, Presence.ASLEEP, ""),
        (A, Kind.INSTANCE, Presence.ALIVE, "Café"),
        (B, Kind.INSTANCE, Presence.PARKED, "café"),
        (f"{A}~2", Kind.INSTANCE, Presence.GONE, "fork"),
        (C, Kind.INSTANCE, Presence.BUSY, "assistant"),
        ("old", Kind.SERVICE, Presence.REMOVED, ""),
    ]
    for number, (address, kind, state, label) in enumerate(everyone, 2):
        directory.put(Recipient(id=number, address=address, kind=kind, state=state, label=label))
    return lambda address: directory.resolve(address, "host").address


@pytest.mark.parametrize(
    ("address", "found"),
    [
        ("ASSISTANT", "Assistant"),  # a name comes before a label
        ("assistant@HOST", "Assistant"),
        (B.upper(), B),
        ("CAFE\N{COMBINING ACUTE ACCENT}", A),  # live ones first
        ("bbbb", B),
    ],
)
def test_look_up(resolve, address, found):
    assert resolve(address) == found


@pytest.mark.parametrize(
    ("address", "error", "hint"),
    [
        ("asistant", "not_found", "did you mean"),
        ("assistant@elsewhere", "not_found", "no node 'elsewhere'"),
        ("old", "not_found", "peerpost list"),
        ("", "not_found", "no recipient"),
        ("b", "not_found", "no recipient"),
        (f"{A}~2", "gone", "gone"),
    ],
)
def test_refusals(resolve, address, error, hint):
    with pytest.raises(Refusal, match=hint) as raised:
        resolve(address)
    assert raised.value.error == error


@pytest.mark.parametrize(
    "name", ["", "-a", "a" * 33, "a b", "é", "a/b", "a\n", "Operator", "XMSG", "0" * 32, A]
)
def test_bad_names(name):
    with pytest.raises(Refusal, match="cannot be a name"):
        names.check_name(name)


def test_what_a_recipient_has_worked_out_does_not_pass_to_its_copies():
    peer = Recipient(id=7, address="a", kind=Kind.PEER, runtime="claude")
    assert (peer.mailbox, peer.converses) == ("7.claude", True)
    assert (peer.on("command").mailbox, peer.on("command").converses) == ("7.command", False)
