"""How cost grows: with the store, with idle connections, and with a slow disk."""

import multiprocessing
import statistics
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from peerpost.client import Client
from tests.bench.measures import (
    REST_SECS,
    SENDERS,
    SMALL,
    follower,
    in_ms,
    one_way,
    raw_connection,
    resident_mb,
    run_batches,
    run_quietly,
    send_frame,
    timed,
)
from tests.support.office import scratch_office
from tests.support.systemd import user_manager
from tests.support.waiting import until

SYNC_MICROSECONDS = 5_000
SETTLE_SECS = 35  # the drainer lingers after its last round
IDLE_SECS = 120


def _wait_for_mail(home, names):
    """One process holds all the consumers' connections."""
    with ExitStack() as stack:
        for name in names:
            client = stack.enter_context(Client(home))
            client.register(name)
            client.link._stream[0].sendall(b'{"action":"poll","waitSecs":3600}\n')
        time.sleep(3600)


def _fill(office, messages, recipients, consumers):
    """Every message is delivered; half of the recipients then wait for more."""
    names = [f"box{number}" for number in range(recipients)]
    (office.config / "peers").mkdir(parents=True)
    exe = Path("/proc/self/exe").resolve()
    for name in names:
        (office.config / f"peers/{name}.toml").write_text(f'kind = "service"\nexe = "{exe}"\n')
    for name in names if messages else ():
        with Client() as client:
            client.register(name)
            for _ in range(0, messages // recipients, 250):
                client.send_frames([{"to": name, "text": SMALL}] * 250)
                client.ack(*(each["messageId"] for each in client.poll(max=250)))
    fork = multiprocessing.get_context("fork")
    waiter = fork.Process(target=_wait_for_mail, args=(None, names[:consumers]), daemon=True)
    waiter.start()
    until(lambda: sum(each["state"] == "alive" for each in office.lines("list")) > consumers)
    return waiter


def store(_):
    """Medians in ms, as the store, the recipients and the waiting consumers grow"""
    sizes = ((0, 0, 0), (0, 1_000, 500), (100_000, 100, 50), (1_000_000, 1_000, 500))
    for messages, recipients, consumers in sizes:
        with scratch_office() as office, office.entered():
            waiter = _fill(office, messages, recipients, consumers)
            consumer = follower(office)
            with Client() as client:
                sent = client.send("bob", SMALL)["message_id"]
                consumer.hear()
                figures = {"latency": [one_way(client, consumer) for _ in range(300)]}
            commands = {
                "send": ("send", "operator", "x"),
                "status": ("status", sent),
                "list": ("list",),
                "log": ("log",),
            }
            for name, words in commands.items():
                figures[name] = [run_quietly("peerpost", *words) for _ in range(40)]
            shown = (
                f"{name} {1000 * statistics.median(each):.2f}" for name, each in figures.items()
            )
            memory = resident_mb(office.daemons("router")[0], "VmHWM")
            yield (
                f"{messages:,} messages, {recipients:,} recipients, {consumers} consumers: "
                f"{', '.join(shown)}; router at most {memory:.0f} MB"
            )
            waiter.kill()


def _send_each_alone(count):
    with Client() as client:
        for _ in range(count):
            client.send("operator", SMALL)


def slow_disk(office):
    """With 5 ms added to each of the router's syncs"""
    log, calls = office.root / "syncs", "fsync,fdatasync"
    slowed = ["-e", f"trace={calls}", "-e", f"inject={calls}:delay_exit={SYNC_MICROSECONDS}"]
    office.spawn("strace", "-f", "--seccomp-bpf", "-o", log, *slowed, "peerpost-router")
    until((office.run_dir / "router.sock").exists)
    consumer, wire = follower(office), raw_connection(office)
    frame = send_frame(SMALL)

    def syncs():
        return log.read_text().count("sync(")

    def sample():
        time.sleep(4 * REST_SECS)  # for the consumer's acknowledgement, which has a sync of its own
        took = timed(lambda: (wire.write(frame), wire.flush(), consumer.hear()))
        wire.readline()
        return took

    yield f"send to a waiting consumer: {in_ms([sample() for _ in range(100)])}"
    before = syncs()
    _send_each_alone(200)
    yield f"syncs for each send of a lone sender: {(syncs() - before) / 200:.2f}"
    fork = multiprocessing.get_context("fork")
    for senders in (SENDERS, 64):
        crowd = [fork.Process(target=_send_each_alone, args=(300,)) for _ in range(senders)]
        took = timed(lambda c=crowd: ([each.start() for each in c], [each.join() for each in c]))
        yield f"{senders} clients, each awaiting its result: {senders * 300 / took:,.0f} a second"
    (office.work / "frames").write_text(frame.decode() * 5_000)
    consumer.kill()
    took = timed(lambda: run_batches(office))
    yield f"{SENDERS} with --batch: {SENDERS * 5_000 / took:,.0f} a second"


def _wake_ups(office):
    """By program, over all its threads."""
    counts = Counter()
    for pid, words in office.pids().items():
        for thread in Path(f"/proc/{pid}/task").iterdir():
            status = (thread / "status").read_text()
            program = " ".join([Path(words[1]).name, *words[2:3]]).removesuffix(" --detach")
            counts[program.strip()] += int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return counts


def _while_idle(office):
    time.sleep(SETTLE_SECS)
    before = _wake_ups(office)
    time.sleep(IDLE_SECS)
    return ", ".join(f"{name} {count - before[name]}" for name, count in _wake_ups(office).items())


def idle(office):
    """Wake-ups in two minutes, with a consumer waiting and no mail"""
    office.run("setup")
    follower(office)
    yield f"embedded: {_while_idle(office)}"
    with scratch_office() as other, user_manager(other):
        other.run("setup")
        consumer = follower(other)
        yield f"under systemd: {_while_idle(other)}"
        consumer.kill()
        took = timed(lambda: until(lambda: not other.daemons(), timeout=300))
        yield f"under systemd, no daemon is left {took:.0f} s after the last client"
