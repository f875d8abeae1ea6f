"""What peerpost adds to a real harness."""

import json
import os
import random
import socket
import statistics
import time
from functools import partial

from peerpost.client import Client
from peerpost.core import envelope, timestamps
from peerpost.core.ids import new_id
from peerpost.host import processes
from tests.bench.hcom import Hcom
from tests.bench.measures import run_quietly, timed
from tests.support.claude import ClaudeHost
from tests.support.codex import CodexHost
from tests.support.mcp import McpCaller
from tests.support.office import kill, scratch_office
from tests.support.waiting import until

_SESSIONS = 8
_TURN_SECS = 0.4  # watching for the request would take a core from what is measured


def _median_ms(samples):
    return f"median {1000 * statistics.median(samples):.1f} ms"


def _until_request(host, send, rest_secs=_TURN_SECS):
    before, began = len(host.requests()), time.time()
    send()
    time.sleep(rest_secs)
    return until(lambda: host.requests()[before:])[0]["time"] - began


def _write_to_claude(agent, text):
    frame = {"type": "user", "message": {"role": "user", "content": text}}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(agent.record()["messagingSocketPath"])
        connection.sendall(json.dumps(frame).encode() + b"\n")


def _in_envelope(text):
    now = time.time()
    head = {"sender": "operator", "runtime": "shell", "ts": timestamps.iso(int(now))}
    return envelope.present(envelope.Envelope(**head, id=new_id(), verified=False, body=text), now)


def _compare(host, write, client):
    """Each session gets fewer messages than Claude Code's rate limit allows."""
    ways = {
        "directly": write,
        "directly, in the envelope": lambda to, text: write(to, _in_envelope(text)),
        "peerpost": lambda to, text: client.send(to.id, text),
    }
    samples, turns = {name: [] for name in ways}, random.Random(0)
    for _ in range(_SESSIONS):
        agent = host.start()
        agent.becomes("alive")
        for number in range(10):
            for name, send in turns.sample(list(ways.items()), len(ways)):
                took = _until_request(host, lambda s=send, a=agent, n=number: s(a, f"message {n}"))
                agent.becomes("alive")
                if number:  # the first warms up
                    samples[name].append(took)
        kill(agent.pid)
    for name, taken in samples.items():
        yield f"{name}: {_median_ms(taken)}"


def claude(office):
    """From a send on an open connection to the model request of an idle Claude Code"""
    with ClaudeHost(office) as host, Client() as client:
        office.run("setup")
        yield from _compare(host, _write_to_claude, client)
    with scratch_office() as other, other.entered(), ClaudeHost(other) as host:
        yield f"hcom, whose send starts a process: {_median_ms(_under_hcom(host))}"


def _under_hcom(host):
    hcom, samples = Hcom(host.office), []
    for _ in range(3):
        host.open_pane("hcom", "claude", "--permission-mode", "manual")
        agent = until(hcom.idle_agent, "Claude Code under hcom")
        send = partial(run_quietly, "hcom", "send", f"@{agent}", "--from", "ops", "--", "message")
        samples += [_until_request(host, send, rest_secs=1) for _ in range(15)][1:]
        host.office.sh(["hcom", "kill", agent])
    return samples


def codex(office):
    """From a send on an open connection to the model request of an idle Codex"""
    with CodexHost(office) as host, Client() as client:
        office.run("setup")
        host.start()
        with host.client() as call:

            def start_turn(to, text):
                call("turn/start", threadId=to.id, input=[{"type": "text", "text": text}])

            yield from _compare(host, start_turn, client)


def wake(office):
    """From a send to a sleeping peer until its harness's process starts, and until its request"""
    tick = os.sysconf("SC_CLK_TCK")
    for kind in (ClaudeHost, CodexHost):
        with kind(office) as host, Client() as client:
            name = host.runtime
            host.add(name)
            client.send(name, "the first")
            starts, requests = [], []
            for _ in range(15):
                client.control("sleep", name)
                began = time.clock_gettime(time.CLOCK_BOOTTIME)
                requests.append(_until_request(host, lambda n=name, c=client: c.send(n, "hello")))
                born = [
                    (start - processes.in_this_boot(0)) / tick
                    for pid in office.family_of(name)
                    if os.path.basename(office.pids().get(pid, [""])[0]) == name
                    if (start := processes.start_of(pid))
                ]
                starts.append(min(born) + 0.5 / tick - began)
            client.control("sleep", name)
            yield f"{name}: starts after {_median_ms(starts)}; asks after {_median_ms(requests)}"


def discovery(office):
    """From Claude Code's writing its session file until `list` has it; and a hook's round trip"""
    with ClaudeHost(office) as host:
        office.run("setup")
        delays = []
        for _ in range(10):
            agent = host.start()
            listed_at = until(lambda a=agent: _since(office, a.id))
            delays.append(listed_at - agent.record()["statusUpdatedAt"] / 1000)
            kill(agent.pid)
        yield f"listed after {_median_ms(delays)}, at most {1000 * max(delays):.1f} ms"
    tools = McpCaller(office)
    event = {"event": "PreToolUse", "agent": "a1", "call": "toolu_1"}
    samples = [timed(lambda: tools.call("event_hook", **event)) for _ in range(200)]
    yield f"the hook before a tool call: {_median_ms(samples)}"


def _since(office, address):
    records = [json.loads(row) for (row,) in office.query("SELECT record FROM recipients")]
    return next((each["since"] for each in records if each["address"] == address), None)
