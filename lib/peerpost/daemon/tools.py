"""Waiting for peerpost-mcp, whose SDK can take longer to load than a harness will wait."""

from contextlib import closing, suppress

from peerpost.core.errors import Refusal
from peerpost.host import launch
from peerpost.host.paths import Paths

_LOAD_SECS = 20


def until_served(paths: Paths) -> None:
    """Once it is up, it hangs up on whoever says nothing. If it never is, mail must still move."""
    with suppress(Refusal, OSError), closing(launch.connect(paths, "mcp")) as connection:
        connection.settimeout(_LOAD_SECS)
        connection.sendall(b"\n")
        connection.recv(1)
