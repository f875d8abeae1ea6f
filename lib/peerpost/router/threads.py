"""How a message relates to earlier ones: what it answers, its hop count, who may see it."""

from peerpost.core.config import COMMAND
from peerpost.core.delivery import Message, State, owner_of
from peerpost.core.errors import Refusal
from peerpost.core.recipients import AGENTS, Kind, Recipient
from peerpost.router.identity import Caller, Sender, is_person
from peerpost.router.office import Office


def question_answered(office: Office, sender: Sender, recipient: Recipient) -> str:
    """The message that a plain send counts as the answer to. Only one that was seen can be."""
    sender_id, speaker = sender.id, sender.attested or office.directory.by_id[sender.id]
    task = office.messages.get(speaker.task) if speaker.task else None
    if task is not None and task.sender == recipient.id and task.awaits_answer:
        return task.id
    for asked in office.asks.open_questions(asker=recipient.id, asked=sender_id):
        question = office.ledger.find(asked.id)
        was_seen = question.state is State.DELIVERED or question.id in office.claims.by_id
        if was_seen and question.awaits_answer:
            return question.id
    newest = office.messages.newest_unanswered(recipient.id, sender_id) or (0, "")
    for in_hand in office.claims.questions(speaker.mailbox, recipient.id):
        if (
            in_hand.recipient == sender_id
            and in_hand.seq > newest[0]
            and office.ledger.find(in_hand.id).awaits_answer
        ):
            return in_hand.id
    return newest[1]


def hops_of_next(office: Office, speaker: Recipient | None) -> int:
    """One more than the highest count that an agent or worker received in its current turn."""
    if speaker is None or speaker.kind not in (*AGENTS, Kind.SUBAGENT):
        return 0
    in_hand = office.claims.in_mailbox(speaker.mailbox).values()
    received = [claim.message.hops for claim in in_hand if not claim.by_asker]
    if speaker.parent:
        received.append(hops_of_next(office, office.directory.owner(speaker.parent)) - 1)
    if speaker.converses or speaker.parent:
        if (hops := office.messages.turn_hops(speaker.id, since=speaker.idle_at)) is not None:
            received.append(hops)
    elif task := office.messages.get(speaker.task):
        received.append(task.hops)
    return max(received, default=-1) + 1


def ends_task(office: Office, speaker: Recipient | None, message: Message) -> bool:
    """An ephemeral worker is done once it answers. A command is done when it exits."""
    if speaker is None or not speaker.task or speaker.runtime == COMMAND:
        return False
    task = office.ledger.find(speaker.task)
    return message.in_reply_to == task.id or bool(
        task.in_reply_to and message.recipient == task.sender
    )


def find_visible(
    office: Office, caller: Caller, message_id: str, *, to_answer: bool = False
) -> Message:
    message = office.ledger.find(message_id)
    who = office.identities.attested(caller)
    if who is None or (_has_got(who, message) if to_answer else may_see(office, who, message)):
        return message
    verb = "to" if to_answer else "from or to"
    raise Refusal("forbidden", f"message {message.id} is not {verb} {who.address}")


def may_see(office: Office, who: Recipient | None, message: Message) -> bool:
    """The operator may see any message; others, those that they or their subagents got or sent."""
    if who is None or _has_got(who, message) or is_own(message, who):
        return True
    return not message.is_notice and office.directory.by_id[message.sender].principal == who.id


def _has_got(who: Recipient, message: Message) -> bool:
    is_its_mailbox = bool(message.mailbox) and who.id == owner_of(message.mailbox)
    is_addressee = is_its_mailbox or message.recipient in (who.id, who.principal)
    return is_addressee and (message.state is not State.HELD or is_person(who))


def is_own(message: Message, who: Recipient | None) -> bool:
    if who is None:
        return not message.verified
    is_its_channel = message.intelligence == "natural" and message.from_runtime == who.address
    return who.id == message.sender or is_its_channel
