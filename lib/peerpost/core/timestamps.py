"""The two ways that an instant is written."""

import time
from datetime import datetime
from functools import lru_cache


@lru_cache(maxsize=2_048)  # `list` asks for each recipient's
def iso(second: int) -> str:
    return datetime.fromtimestamp(second).astimezone().isoformat()


def compact(ts: str, now: float) -> str:
    """Local time alone on the day of delivery, so that old mail never looks fresh."""
    sent = datetime.fromisoformat(ts).astimezone()
    today = sent.timetuple()[:3] == time.localtime(now)[:3]
    return sent.strftime("%H:%M:%S" if today else "%Y-%m-%d %H:%M:%S")
