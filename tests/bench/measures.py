"""Each measure is given a fresh office, and yields lines to print."""

import json
import multiprocessing
import socket
import statistics
import subprocess
import sys
import time
from pathlib import Path

from peerpost.client import Client
from tests.bench.hcom import Hcom
from tests.support.mcp import McpCaller
from tests.support.waiting import until

SMALL, LARGE = "x" * 100, "x" * 16_000
SENDERS = 8
REST_SECS = 0.005  # between samples, so that each finds the consumer waiting


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def run_quietly(*words):
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    return timed(lambda: subprocess.run(words, check=True, **quiet))


def spread(samples):
    return statistics.median(samples), statistics.quantiles(samples, n=100, method="inclusive")[98]


def in_ms(samples):
    median, p99 = spread(samples)
    return f"median {1000 * median:.2f} ms, p99 {1000 * p99:.2f} ms"


def resident_mb(pid, field="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def follower(office, **options):
    office.run("add", "bob", "--service", code=None)
    consumer = office.spawn("peerpost", "recv", "bob", "--follow", "--json", **options)
    until(lambda: office.entry("bob")["state"] == "alive")
    return consumer


def raw_connection(office):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(office.run_dir / "router.sock"))
    return connection.makefile("rwb")


def send_frame(text):
    return json.dumps({"action": "send", "to": "bob", "text": text}).encode() + b"\n"


def one_way(client, consumer, to="bob", rest_secs=REST_SECS):
    time.sleep(rest_secs)
    return timed(lambda: (client.send(to, SMALL), consumer.hear()))


def start_batch(office):
    """It sends the file `frames`."""
    words = ("peerpost", "send", "--batch", "--message-file", "frames")
    return office.spawn(*words, stdout=subprocess.DEVNULL).process


def run_batches(office):
    senders = [start_batch(office) for _ in range(SENDERS)]
    assert [each.wait() for each in senders] == [0] * SENDERS


def _send_one_by_one(each):
    with Client() as client:
        for _ in range(each):
            client.send("bob", SMALL)


def rate(office):
    """Messages a second from 8 senders; for peerpost, until each is synced and acknowledged"""
    hcom = Hcom(office)
    theirs = {text: hcom.rate(SENDERS, 150, text) for text in (SMALL, LARGE)}
    for text, sent in theirs.items():
        yield f"hcom, sending only, {len(text):,} characters: {sent:,.0f}"
    office.run("add", "bob", "--service")

    def through(name, text, each, start_sender):
        recv = ["peerpost", "recv", "bob", "--json", "--count", SENDERS * each]
        consumer = office.spawn(*recv, stdout=subprocess.DEVNULL).process
        until(lambda: office.entry("bob")["state"] == "alive")
        took = timed(lambda: ([start_sender() for _ in range(SENDERS)], consumer.wait()))
        assert consumer.returncode == 0 and office.entry("bob")["queued"] == 0
        ours = SENDERS * each / took
        return f"{name}: {ours:,.0f}; {ours / theirs[text]:.0f}x"

    for text, each in ((SMALL, 10_000), (LARGE, 1_000)):
        (office.work / "frames").write_text((json.dumps({"to": "bob", "text": text}) + "\n") * each)
        yield through(
            f"--batch, {len(text):,} characters",
            text,
            each,
            lambda: start_batch(office),
        )
    fork = multiprocessing.get_context("fork")
    yield through(
        "peerpost.client, each waiting for its result",
        SMALL,
        3_000,
        lambda: fork.Process(target=_send_one_by_one, args=(3_000,)).start(),
    )
    yield f"the router's peak memory: {resident_mb(office.daemons('router')[0], 'VmHWM'):.0f} MB"


def commands(office):
    """Whole commands, median"""
    Hcom(office)
    office.worker("upper", "tr a-z A-Z")

    lines = {
        "hcom send": ("hcom", "send", "@bob", "--name", "alice", "--", "x"),
        "Python importing argparse, json and socket": (
            sys.executable,
            "-c",
            "import argparse, json, socket",
        ),
        "peerpost send": ("peerpost", "send", "operator", "x"),
        "peerpost ask, of a tr worker": ("peerpost", "ask", "upper", "x"),
    }
    rounds = [[run_quietly(*words) for words in lines.values()] for _ in range(60)]
    for name, samples in zip(lines, zip(*rounds, strict=True), strict=True):
        yield f"{name}: {1000 * statistics.median(samples):.1f} ms"
    McpCaller(office)
    ready = statistics.median(timed(lambda: McpCaller(office)) for _ in range(15))
    memory = resident_mb(McpCaller(office).lines.process.pid)
    yield f"peerpost mcp, until it has answered initialize: {1000 * ready:.0f} ms, {memory:.1f} MB"
    cold = [(office.run("down"), run_quietly(*lines["peerpost send"]))[1] for _ in range(10)]
    yield f"peerpost send with every daemon down: {1000 * statistics.median(cold):.0f} ms"


def attachment(office):
    """An attachment of random bytes, median of five"""
    consumer = follower(office)
    office.sh("echo > small; peerpost send operator --attachment small")
    for size in ("100M", "1G"):
        office.sh(f"head -c {size} /dev/urandom > big; sync big")
        copies, sends = [], []
        for _ in range(5):
            copies.append(timed(lambda: office.sh("cp big copy && sync copy")))
            office.sh("rm copy; peerpost add box --service; sync")
            sends.append(timed(lambda: office.run("send", "box", "--attachment", "big")))
            office.sh("peerpost remove box; sync")
        theirs, ours = map(statistics.median, (copies, sends))
        yield f"{size}iB: cp, then sync: {theirs:.3f} s; peerpost send: {ours:.3f} s"
    yield f"the copier's peak memory: {resident_mb(office.daemons('copier')[0], 'VmHWM'):.0f} MB"
    copying, others = office.spawn("peerpost", "send", "operator", "--attachment", "big", "x"), []
    with Client() as client:
        while copying.process.poll() is None:
            others.append(one_way(client, consumer))
    yield f"other mail meanwhile: {in_ms(others)}"


def spool(office):
    """A send while the router cannot be reached, and the router's taking in what was left"""
    office.run("list")
    office.run("down")
    record = office.state / "locks/mode"
    record.write_text(f"systemd\n{office.run_dir}\n")  # as when peerpost.target is stopped
    sends = [run_quietly("peerpost", "send", "operator", "x") for _ in range(40)]
    yield f"peerpost send: {1000 * statistics.median(sends):.1f} ms"
    with Client() as client:
        took = timed(lambda: [client.send("operator", SMALL) for _ in range(2_000)])
        yield f"peerpost.client: {2_000 / took:,.0f} a second"
        record.unlink()
        yield f"starting, and taking in 2,040: {timed(client.recipients):.2f} s"
