"""The frames that manage the post office: add, remove, list, and releasing a hold."""

import time
from contextlib import suppress
from typing import Any

from peerpost.core import frames, timestamps
from peerpost.core.delivery import Event, Message, State
from peerpost.core.errands import AddRecipient, Discard, GiveName, Release, RemoveRecipient
from peerpost.core.errors import Refusal
from peerpost.core.recipients import AGENTS, OPERATOR_ID, Kind, Presence, Recipient
from peerpost.daemon import errands
from peerpost.router import own_bot, routes
from peerpost.router.identity import Caller, is_person
from peerpost.router.intake import passage_of
from peerpost.router.office import Office


async def add(office: Office, caller: Caller, frame: frames.Add) -> dict[str, Any]:
    who = office.identities.attested(caller)
    if who is not None and frame.profile.get("kind", "peer") not in ("peer", "group"):
        raise Refusal("forbidden", "only the operator may add a service or a human")
    if isinstance(members := frame.profile.get("members"), list):
        await office.rescan()
        is_pool = frame.profile.get("dispatch") == "one"
        frame.profile["members"] = [_member(office, str(each), in_pool=is_pool) for each in members]
    await office.ask_registry(
        AddRecipient(frame.name, frame.profile, who.principal if who else OPERATOR_ID)
    )
    return {"status": "ok", "address": f"{frame.name}@{office.settings.node}"}


def _member(office: Office, address: str, *, in_pool: bool) -> str:
    """A label may pass to another conversation, so the address is what a group keeps."""
    member = office.remotes.resolve(address, office.settings.node)
    if in_pool and member.kind is Kind.REMOTE:
        raise Refusal("unsupported", f"{member.address} is remote, and cannot be in a pool")
    if in_pool and member.kind is Kind.HUMAN:
        raise Refusal("unsupported", f"{member.address} is a human, and cannot be in a pool")
    return member.address


async def managed(office: Office, caller: Caller, name: str) -> Recipient:
    """The operator and humans manage everyone; an agent, those that it added."""
    if office.remotes.is_far(name, office.settings.node):
        raise Refusal("unsupported", f"{name[:80]} can be managed only on its own node")
    await office.rescan()
    recipient = office.directory.named(name) or office.directory.resolve(name, office.settings.node)
    who = office.identities.attested(caller)
    if who and not is_person(who) and recipient.added_by != who.principal:
        raise Refusal("forbidden", f"{who.address} did not add {recipient.address}")
    return recipient


async def remove(office: Office, caller: Caller, frame: frames.Remove) -> dict[str, Any]:
    node = office.settings.node
    recipient = await managed(office, caller, frame.name)
    if recipient.profile is None:
        raise Refusal("unsupported", f"{recipient.address} was not added, so cannot be removed")
    failed = office.ledger.undelivered[recipient.id]
    await office.ask_registry(RemoveRecipient(recipient.id))
    if recipient.kind is not Kind.GROUP:  # a pool's inbox also has what its members were given
        with suppress(Refusal):  # the sweep will find the inbox
            await errands.ask(office.service, "copier", Discard(recipient.address))
    return {"status": "ok", "address": f"{recipient.address}@{node}", "failed": failed}


async def name(office: Office, caller: Caller, frame: frames.Name) -> dict[str, Any]:
    await office.rescan()
    instance = office.directory.resolve(frame.address, office.settings.node)
    if (who := office.identities.attested(caller)) is not None and who.id != instance.id:
        raise Refusal("forbidden", f"{who.address} may name only itself")
    if instance.kind is not Kind.INSTANCE:
        raise Refusal("unsupported", f"{instance.address} is a {instance.kind}, and has its name")
    await office.ask_registry(GiveName(instance.id, frame.name))
    return {"status": "ok", "address": f"{instance.address}@{office.settings.node}"}


def own_address(office: Office, caller: Caller) -> str:
    return f"{office.identities.mailbox_owner(caller).address}@{office.settings.node}"


def shown_state(recipient: Recipient) -> Presence:
    return Presence.BUSY if recipient.state is Presence.STARTING else recipient.state


def entry(office: Office, recipient: Recipient) -> dict[str, Any]:
    """A row of `list`."""
    is_starting = recipient.state is Presence.STARTING
    is_held = recipient.id in office.identities.held_services
    row: dict[str, Any] = {
        "address": f"{recipient.address}@{office.settings.node}",
        "kind": recipient.kind,
        "state": Presence.ALIVE if is_held else shown_state(recipient),
        "label": recipient.name or recipient.label or recipient.address,
        "runtime": recipient.runtime,
        "dir": recipient.dir,
        "queued": office.ledger.undelivered[recipient.id],
        "waiting_for": recipient.waiting_for or ("start-up" if is_starting else None),
        "since": timestamps.iso(int(recipient.since)),
    }
    if recipient.paused and recipient.kind in AGENTS:
        row["paused"] = True
    if len(seats := office.directory.seats(office.directory.by_id[recipient.id])) > 1:
        row["runtimes"] = {seat.runtime: shown_state(seat) for seat in seats}
    if recipient.profile and recipient.profile.members:
        row["members"] = recipient.profile.members
    return row


async def listing(office: Office, caller: Caller) -> dict[str, Any]:
    problems = await office.rescan()
    return {
        "status": "ok",
        "you": own_address(office, caller),
        "recipients": [
            entry(office, office.directory.seats(each)[0])
            for each in sorted(office.directory.listed(), key=lambda each: each.id)
        ]
        + office.remotes.listing(office.ledger.undelivered),
        "problems": problems,
    } | ({"link_problem": office.remotes.problem} if office.remotes.problem else {})


def finish_task(office: Office, caller: Caller) -> Message:
    worker = office.identities.attested(caller)
    if worker is None or not worker.task:
        raise Refusal("unsupported", "only a worker that is running a task can be done with it")
    return office.receipts.finish_task(worker)


async def confirm(office: Office, caller: Caller, frame: frames.Confirm) -> Message:
    """Release a held message. However many confirm it at once, it is released once."""
    who = office.identities.attested(caller)
    by_person = who is None or bool(frame.human and office.identities.human(caller, frame.human))
    message = office.ledger.find(frame.message_id)
    if not message.mailbox or message.is_notice:
        raise Refusal("not_found", f"message {message.id} was never held")
    if frame.runtime:
        recipient = office.directory.by_id[message.recipient]
        message.runtime, message.mailbox = routes.route(
            office.directory, recipient, frame.runtime, message.sender
        )
        own_bot.check_fits(message, office.settings)
    by = who.principal if who else OPERATOR_ID
    release = Release(passage_of(office, message), by, by_person, message.state is State.HELD)
    reason = (await errands.ask(office.service, "guard", release))["reason"]

    current = office.ledger.find(message.id)
    if current.state is State.HELD and 0 < current.expires_at <= time.time():
        office.expire_hold(current.id)
        return office.ledger.find(message.id)
    if current.state is State.HELD:
        current.runtime, current.mailbox = message.runtime, message.mailbox
        if reason == "loop":
            current.hops = 0
        office.ledger.apply(current, Event.RELEASE)
        releaser = f"by {office.directory.by_id[by].address}"
        office.chronicle.note(
            office.directory.by_id[current.recipient], "release", releaser, current.id
        )
    return current
