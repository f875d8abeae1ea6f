"""floor.py [DATABASE]: the least that Python can do with a message. It uses none of peerpost.

It prints each line: with a database, once it is stored and synced; without, once it is decoded.
"""

import json
import sqlite3
import sys

source, sink = sys.stdin.buffer, sys.stdout.buffer
if sys.argv[1:]:
    database = sqlite3.connect(sys.argv[1], isolation_level=None)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE lines (id UNIQUE, line)"
    )
    for number, line in enumerate(source):
        database.execute("INSERT INTO lines VALUES (?, ?)", (number, line))
        sink.write(line)
        sink.flush()
else:
    for line in source:
        sink.write(json.dumps(json.loads(line)).encode() + b"\n")
        sink.flush()
