"""Two nodes and a real nats-server on this machine, with TLS and credentials."""

import json
import subprocess
import time
from contextlib import contextmanager

from peerpost.client import Client
from tests.bench.measures import (
    SENDERS,
    SMALL,
    follower,
    in_ms,
    one_way,
    resident_mb,
    run_batches,
    timed,
)
from tests.support.network import loopback_only
from tests.support.nodes import Network
from tests.support.waiting import until

SAMPLES = 300
EACH = 2_500
REST_SECS = 0.02  # for the last receipt to have come back


@contextmanager
def other_node(office):
    with loopback_only(), Network(office, "here", "box") as network:
        office.run(*network.joining("here"))
        box = network.node("box")
        box.run("add", "bob", "--service")
        until(lambda: "bob@box" in office.run("list").out)
        yield box


def across(client, consumer):
    return one_way(client, consumer, "bob@box", REST_SECS)


def nodes(office):
    """To a service on another node: until it has the message; for the rate, until all receipts"""
    with other_node(office) as box, Client() as client:
        consumer = follower(box)
        yield f"one send: {in_ms([across(client, consumer) for _ in range(SAMPLES)])}"
        consumer.kill()

        frame = json.dumps({"to": "bob@box", "text": SMALL}) + "\n"
        (office.work / "frames").write_text(frame * EACH)
        follower(box, stdout=subprocess.DEVNULL)
        waiting = "SELECT 1 FROM messages WHERE state = 'queued' OR state = 'unconfirmed' LIMIT 1"

        def burst():
            run_batches(office)
            until(lambda: not office.query(waiting), timeout=300)

        yield f"messages a second, {SENDERS} senders: {SENDERS * EACH / timed(burst):,.0f}"


def nodes_attachment(office):
    """An attachment of random bytes to another node, and each relay's peak memory so far"""
    with other_node(office) as box, Client() as client:
        consumer = follower(box)
        for size in ("1M", "100M", "1G"):
            office.sh(f"head -c {size} /dev/urandom > big; sync big")
            began, others = time.perf_counter(), []
            sent = office.send("operator@box", "--attachment", "big")
            while (outcome := client.status(sent)["outcome"]) == "queued" and not box.query(
                f"SELECT 1 FROM messages WHERE id = '{sent}'"
            ):
                others.append(across(client, consumer))
            assert outcome == "queued", client.status(sent)
            took = time.perf_counter() - began
            (copy,) = box.json("recv", "operator")["attachments"]
            office.sh(["cmp", "big", copy])
            peaks = [resident_mb(each.daemons("relay")[0], "VmHWM") for each in (office, box)]
            yield f"{size}iB: {took:.1f} s; sending {peaks[0]:.0f} MB, receiving {peaks[1]:.0f} MB"
        yield f"other mail meanwhile: {in_ms(others)}"
