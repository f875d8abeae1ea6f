"""Where the router's time goes."""

import subprocess
import time
from collections import Counter

from peerpost.client import Client
from tests.bench.measures import (
    LARGE,
    REST_SECS,
    SMALL,
    follower,
    raw_connection,
    run_batches,
    send_frame,
)
from tests.support.waiting import until

SECS = 10


def _part_of(function, path):
    if path.startswith("peerpost/store/"):
        return "SQLite's commit" if function == "Database.commit" else "SQLite's statements"
    return "peerpost" if path.startswith("peerpost/") else "asyncio and sockets"


def _sampled(office, meanwhile):
    """Samples of the running router, by their innermost function. Waiting is not counted."""
    words = ["py-spy", "record", "--function", "--format", "raw", "--rate", 300, "--output", "spy"]
    spy = office.spawn(*words, "--duration", SECS, "--pid", office.daemons("router")[0]).process
    while spy.poll() is None:
        meanwhile()
    parts, own = Counter(), Counter()
    for line in (office.work / "spy").read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        function, _, path = stack.rpartition(";")[2].partition(" (")
        parts[part := _part_of(function, path)] += int(count)
        own[function] += int(count) * (part == "peerpost")
    shares = ", ".join(f"{name} {count / parts.total():.0%}" for name, count in parts.most_common())
    ((largest, count),) = own.most_common(1)
    return f"{shares}; largest of {len(+own)} own functions: {largest} {count / parts.total():.0%}"


def profile(office):
    """The router's processor time, as py-spy samples it"""
    follower(office, stdout=subprocess.DEVNULL)
    wire = raw_connection(office)

    def send_one():
        time.sleep(REST_SECS)
        wire.write(send_frame(SMALL))
        wire.flush()
        wire.readline()

    def send_batches():
        run_batches(office)
        # Endless batches outrun the consumer, and would end up refused by a full queue.
        until(lambda: office.entry("bob")["queued"] == 0, every=0.1)

    yield f"single sends: {_sampled(office, send_one)}"
    for text, each in ((SMALL, 5_000), (LARGE, 1_000)):
        (office.work / "frames").write_bytes(send_frame(text) * each)
        yield f"batches, {len(text):,} characters: {_sampled(office, send_batches)}"
    with Client() as client:
        for number in range(1_000):
            client.add(f"box{number}", kind="service")
        yield f"a list of 1,000: {_sampled(office, client.recipients)}"
