"""Mail in the shapes that a plain batch does not have, and beside other work."""

import json
import statistics
import subprocess
import sys
from contextlib import ExitStack

from peerpost.client import Client
from tests.bench.measures import SMALL, follower, in_ms, one_way, raw_connection, timed

CROWD = 500


def _batch(office, frames, *options):
    (office.work / "frames").write_text("".join(json.dumps(each) + "\n" for each in frames))
    words = ("send", "--batch", "--message-file", "frames", *options)
    return len(frames) / timed(lambda: office.run(*words))


def _services(office, client, names, *, reading=False):
    for name in names:
        client.add(name, kind="service")
        if reading:
            office.spawn("peerpost", "recv", name, "--follow", "--json", stdout=subprocess.DEVNULL)
    return names


def shapes(office):
    """Messages a second, from one sender"""
    with Client() as client:
        plain = {"to": "operator", "text": SMALL}
        yield f"to one recipient: {_batch(office, [plain] * 20_000):,.0f}"
        keyed = [plain | {"topic": "é" * 100, "idempotency_key": str(n)} for n in range(20_000)]
        yield f"with a topic and a key: {_batch(office, keyed):,.0f}"
        names = _services(office, client, [f"box{number}" for number in range(CROWD)])
        spread = [plain | {"to": name} for name in names] * 40
        yield f"to {CROWD} recipients in turn: {_batch(office, spread):,.0f}"
        client.add("all", kind="group", members=names[:50])
        yield f"copies, to a group of 50: {50 * _batch(office, [plain | {'to': 'all'}] * 400):,.0f}"
        members = _services(office, client, list("abcd"), reading=True)
        waited = _batch(office, [plain | {"to": "a"}] * 10_000, "--wait", "60")
        yield f"each until it is delivered: {waited:,.0f}"
        client.add("pool", kind="group", members=members, dispatch="one")
        dealt = _batch(office, [plain | {"to": "pool"}] * 3_000, "--wait", "60")
        yield f"likewise, through a pool of 4: {dealt:,.0f}"

        client.add("desk", kind="service", exe=sys.executable)
        _batch(office, [plain | {"to": "desk"}] * 2_000)
        with Client() as desk:
            desk.register("desk")
            assert len(desk.poll(max=2_000)) == 2_000
            took = timed(lambda: [desk.send_frames([plain] * 200) for _ in range(10)])
        yield f"answers, from a service with 2,000 in hand: {2_000 / took:,.0f}"

        office.worker("cat", "cat")
        ids = [each["message_id"] for each in client.send_frames([plain | {"to": "cat"}] * 200)]
        yield f"tasks of a cat worker: {len(ids) / timed(lambda: client.wait(ids)):,.0f}"


def crowds(office):
    """A send to a waiting consumer, beside other clients"""
    office.configure(max_queue=10_000_000)
    consumer = follower(office)
    with Client() as client:

        def latency(count=300):
            return in_ms([one_way(client, consumer) for _ in range(count)])

        yield f"alone: {latency()}"
        with ExitStack() as stack:
            for _ in range(CROWD):
                wire = stack.enter_context(raw_connection(office))
                question = {"action": "send", "to": "operator", "text": SMALL, "expectReply": True}
                for frame in (question, question | {"waitSecs": 600}):
                    wire.write(json.dumps(frame).encode() + b"\n")
                wire.flush()
                wire.readline()
            yield f"beside {CROWD} that wait for a reply and for a delivery: {latency()}"
        flood = f"yes '{json.dumps({'to': 'operator', 'text': SMALL})}' | peerpost send --batch"
        for _ in range(4):
            office.spawn("sh", "-c", flood, stdout=subprocess.DEVNULL)
        yield f"beside 4 endless batches: {latency(100)}"
        adds = [timed(lambda n=n: client.add(f"new{n}", kind="service")) for n in range(10)]
        yield f"an add meanwhile: {1000 * statistics.median(adds):.0f} ms"
