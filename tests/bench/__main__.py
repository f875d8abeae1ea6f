"""python -m tests.bench [NAME]...: measure peerpost beside hcom. See docs/performance.md."""

import os
import socket
import subprocess
import sys

from tests.bench import agents, crowds, growth, latency, measures, nodes, profile, telegram
from tests.support.office import scratch_office

MEASURES = {
    "latency": latency.latency,
    "rate": measures.rate,
    "profile": profile.profile,
    "shapes": crowds.shapes,
    "crowds": crowds.crowds,
    "commands": measures.commands,
    "spool": measures.spool,
    "attachment": measures.attachment,
    "store": growth.store,
    "slow-disk": growth.slow_disk,
    "idle": growth.idle,
    "claude": agents.claude,
    "codex": agents.codex,
    "wake": agents.wake,
    "discovery": agents.discovery,
    "telegram": telegram.telegram,
    "nodes": nodes.nodes,
    "nodes-attachment": nodes.nodes_attachment,
}


def main():
    if any(name != "lo" for _, name in socket.if_nameindex()) and "BENCH_INSIDE" not in os.environ:
        os.environ["BENCH_INSIDE"] = "1"  # hcom gets no network to check for updates on
        os.execvp(
            "unshare", ["unshare", "--net", sys.executable, "-m", "tests.bench", *sys.argv[1:]]
        )
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print("hcom has no lasting connection for senders: each of its sends starts a process.")
    for name in sys.argv[1:] or MEASURES:
        print(f"\n{MEASURES[name].__doc__}")
        with scratch_office() as office, office.entered():
            for line in MEASURES[name](office):
                print(f"  {line}", flush=True)


main()
