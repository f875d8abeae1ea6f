"""One message to a consumer that waits for it."""

import sys
import time
from pathlib import Path

from peerpost.client import Client
from tests.bench.hcom import Hcom
from tests.bench.measures import (
    LARGE,
    REST_SECS,
    SMALL,
    follower,
    in_ms,
    raw_connection,
    send_frame,
    spread,
    timed,
)
from tests.support.mcp import McpCaller

# A processor's caches go cold while it rests, so every sender gets the same rest.
CASES = ((SMALL, REST_SECS, 1_000), (SMALL, 0.1, 100), (LARGE, REST_SECS, 1_000))
_SAMPLES_A_TURN = 50
_FLOOR = Path(__file__).with_name("floor.py")


def _sampler(send, consumer, finish=list):
    def sample(text, rest_secs):
        time.sleep(rest_secs)
        took = timed(lambda: (send(text), consumer.hear()))
        finish()
        return took

    return sample


def latency(office):
    """From the start of a send until a waiting consumer's process has printed the message"""
    hcom, consumer, tools = Hcom(office), follower(office), McpCaller(office)
    wire = raw_connection(office)
    bare = office.spawn(sys.executable, _FLOOR, "floor.db")
    bare_consumer = office.spawn(sys.executable, _FLOOR, stdin=bare.process.stdout)
    frames = {text: send_frame(text) for text in (SMALL, LARGE)}
    with Client() as client:
        ways = {
            "hcom": hcom.latency,
            "the floor": _sampler(lambda text: bare.say_raw(frames[text]), bare_consumer),
            "socket": _sampler(
                lambda text: (wire.write(frames[text]), wire.flush()), consumer, wire.readline
            ),
            "peerpost.client": _sampler(lambda text: client.send("bob", text), consumer),
            "send_to_peer": _sampler(
                lambda text: tools.begin(1, "send_to_peer", personality="bob", message=text),
                consumer,
                lambda: tools.answer(1),
            ),
        }
        for text, rest_secs, count in CASES:
            samples = {name: [] for name in ways}
            for _ in range(count // _SAMPLES_A_TURN):
                for name, sample in ways.items():
                    sample(text, rest_secs)  # the last sender has just left the caches
                    samples[name] += [sample(text, rest_secs) for _ in range(_SAMPLES_A_TURN)]
            yield f"{len(text):,} characters, after {1000 * rest_secs:g} ms of quiet:"
            for name, taken in samples.items():
                ratios = [
                    a / b for a, b in zip(spread(samples["hcom"]), spread(taken), strict=True)
                ]
                yield f"  {name}: {in_ms(taken)}; {ratios[0]:.1f}x and {ratios[1]:.1f}x"
