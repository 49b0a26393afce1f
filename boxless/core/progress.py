"""Messages and progress on standard error, as plain lines that read well in a terminal or a log."""

import sys
import time
from collections.abc import Iterable, Iterator

SECONDS_BETWEEN_LINES = 10


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.0f} s"


def track[Item](items: Iterable[Item], name: str, total: int) -> Iterator[Item]:
    """Yield `items`, reporting the share done and the time left while that takes long."""
    start = last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - last >= SECONDS_BETWEEN_LINES and done < total:
            say(f"{name}: {done}/{total}, {duration((now - start) / done * (total - done))} left")
            last = now
