"""Delivery to an agent's session. Only the conversation itself can confirm a message."""

import asyncio
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import msgspec
from msgspec.structs import replace

from peerpost.client import AsyncClient, Delivery
from peerpost.core import envelope
from peerpost.core.errands import Rescan, Steer
from peerpost.core.recipients import LIVE, Kind, Presence, Process, Recipient
from peerpost.core.sessions import Event
from peerpost.daemon import errands, tools
from peerpost.daemon.service import Service
from peerpost.harnesses import handovers
from peerpost.harnesses.adapter import Conversation, Handover, NotDelivered
from peerpost.harnesses.catalog import harnesses
from peerpost.host import files, processes

_HUNG_AFTER_CONFIRMS = 2  # an adapter gives up after one, with a better reason, if it can


class SessionCourier:
    batch_size = 100

    def __init__(
        self, service: Service, client: AsyncClient, mailbox: str, owner: Callable[[str], Recipient]
    ) -> None:
        self._owner = owner
        self._is_withheld = False
        self._service = service
        self._client = client
        # A handover matters only while the session's process lives, so it is not synced.
        self._record = handovers.record_of(service.paths, mailbox)
        self._open: tuple[tuple[Process, str], Conversation] | None = None

    async def deliver(self, agent: Recipient, deliveries: list[Delivery]) -> None:
        arrived = await self._bring(agent, deliveries)
        await self._client.ack(*arrived)
        ids = [delivery["messageId"] for delivery in deliveries]
        if rest := [each for each in ids if each not in arrived]:
            await self._client.request({"action": "nack", "messageIds": rest, "attempted": False})

    def close(self) -> None:
        if self._open is not None:
            self._open[1].close()
            self._open = None

    async def _bring(
        self, agent: Recipient, deliveries: list[Delivery], postscript: str = ""
    ) -> list[str]:
        """Those that are now in the conversation: one at least."""
        if agent.process is None or agent.state not in LIVE:
            raise NotDelivered("", attempted=False, delay_secs=0)
        try:
            arrived = await self._see_through(agent, agent.process, deliveries, postscript)
        except NotDelivered as failure:
            files.remove_file(self._record)
            if agent.kind is Kind.PEER and not processes.is_running(agent.process):
                await self._let_registry_see()  # the mail goes on to its next session at once
                raise NotDelivered("", attempted=False, delay_secs=0) from None
            if agent.host is not None and failure.retry and failure.attempted:
                # A session of ours that confirms nothing counts as dead.
                await errands.ask(self._service, "registry", Steer(agent.mailbox, Event.CLOSE))
            raise
        files.remove_file(self._record)
        return arrived

    async def _see_through(
        self, agent: Recipient, process: Process, deliveries: list[Delivery], postscript: str
    ) -> list[str]:
        conversation = await self._conversation(agent, process)
        ids = [delivery["messageId"] for delivery in deliveries]
        is_repeat = any(delivery.get("redelivered") for delivery in deliveries)
        async with self._unless_hung(agent):
            if is_repeat and (arrived := await conversation.seen(ids)):
                return arrived
            handover = handovers.unsettled(self._record, process, ids) if is_repeat else None
            if handover is None:
                handover = Handover(process, ids, token=str(uuid.uuid4()))
                await self._hand_over(conversation, handover, deliveries, postscript)
            await self._await_receipt(conversation, handover)
        return [each for each in ids if each in handover.ids]

    async def _conversation(self, agent: Recipient, process: Process) -> Conversation:
        if self._open is None or self._open[0] != (process, agent.conversation):
            self.close()
            if agent.host is not None:  # or its first turn could lack the tools
                await asyncio.to_thread(tools.until_served, self._service.paths)
            conversation = harnesses()[agent.runtime].open(agent, self._service.watcher)
            self._open = ((process, agent.conversation), conversation)
        return self._open[1]

    @asynccontextmanager
    async def _unless_hung(self, agent: Recipient) -> AsyncIterator[None]:
        """Give up on a session of ours that claims to be idle, and neither takes nor refuses."""
        patience = _HUNG_AFTER_CONFIRMS * self._service.settings.current().confirm_secs
        loop = self._service.loop
        self._is_withheld = False
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            now = self._owner(agent.mailbox)
            has_idled = time.time() - max(now.since, now.idle_at) >= patience
            if now.host and now.state is Presence.ALIVE and has_idled and not self._is_withheld:
                deadline.reschedule(0)
            elif now.host:
                timer = loop.call_later(patience, check)

        timer = loop.call_later(patience, check)
        try:
            async with asyncio.timeout(None) as deadline:
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
            raise NotDelivered("the session hung, and was restarted") from None
        finally:
            timer.cancel()

    async def _hand_over(
        self,
        conversation: Conversation,
        handover: Handover,
        deliveries: list[Delivery],
        postscript: str,
    ) -> None:
        self._write_down(handover)
        now = time.time()
        texts = [envelope.render(delivery["envelope"], now) for delivery in deliveries]
        last = deliveries[-1]
        sender = last["origin"].get("label", last["fromName"])
        await conversation.hand_over(
            handover, "\n".join(filter(None, [*texts, postscript])), sender
        )

    async def _await_receipt(self, conversation: Conversation, handover: Handover) -> None:
        if handover.withheld:
            await self._withhold(handover.ids, handover.withheld)
        patience_secs = self._service.settings.current().confirm_secs
        async for withheld in conversation.receipt(handover, patience_secs):
            lasting = withheld.detail if withheld.even_when_idle else ""
            self._write_down(replace(handover, withheld=lasting))
            await self._withhold(handover.ids, withheld.detail)

    async def _withhold(self, ids: list[str], detail: str) -> None:
        self._is_withheld = True
        await self._client.request({"action": "withheld", "messageIds": ids, "detail": detail})

    async def _let_registry_see(self) -> None:
        await errands.ask(self._service, "registry", Rescan())

    def _write_down(self, handover: Handover) -> None:
        files.make_folder(os.path.dirname(self._record))
        with open(f"{self._record}.new", "wb") as record:
            record.write(msgspec.json.encode(handover))
        os.rename(f"{self._record}.new", self._record)
