"""The peer that peerpost is measured against."""

import json
import subprocess
import time
from pathlib import Path

from tests.support.waiting import until


class Hcom:
    def __init__(self, office):
        self.office = office
        flags = office.home / ".hcom/.tmp/flags"
        flags.mkdir(parents=True)
        (flags / "update_check").touch()
        for name in ("alice", "bob"):
            office.sh(["hcom", "start", "--as", name])

    def idle_agent(self):
        agents = json.loads(self.office.sh(["hcom", "list", "--json"]).out)
        idle = (each for each in agents if each["hooks_bound"] and each["status"] == "listening")
        return next((each["name"] for each in idle), None)

    def _listen(self):
        return self.office.spawn("hcom", "listen", "--name", "bob", "--json", "--timeout", "5")

    def latency(self, text, rest_secs):
        listener = self._listen()  # each takes one message
        waits_in = Path(f"/proc/{listener.process.pid}/wchan")
        until(lambda: "poll" in waits_in.read_text(), "hcom to listen", every=0.001)
        time.sleep(rest_secs)
        began = time.perf_counter()
        sender = subprocess.Popen(
            ["hcom", "send", "@bob", "--name", "alice", "--json", "--", text],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        assert listener.hear()["text"] == text
        took = time.perf_counter() - began
        with listener.process:
            sender.wait()
        return took

    def rate(self, senders, each, text):
        """Sent only: with nobody reading, hcom has both cores to itself."""
        send = f"hcom send @bob --name alice --json -- {text} >/dev/null </dev/null"
        loop = f"for _ in $(seq {each}); do {send} || exit; done"
        began = time.perf_counter()
        loops = [subprocess.Popen(["sh", "-c", loop]) for _ in range(senders)]
        assert [loop.wait() for loop in loops] == [0] * senders
        return senders * each / (time.perf_counter() - began)
