"""Watching, and failing, the system calls of running processes."""

import subprocess
from contextlib import contextmanager


@contextmanager
def traced(office, pids, *options):
    """Gives a list, which afterwards holds the calls that they made."""
    log, calls = office.root / "trace", []
    attach = [word for pid in pids for word in ("-p", str(pid))]
    words = ["strace", "-f", "-o", log, *options, *attach]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as strace:
        try:
            for _ in pids:
                assert b"attached" in strace.stderr.readline()
            yield calls
        finally:
            strace.terminate()
    calls += log.read_text().splitlines()
