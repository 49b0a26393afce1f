"""Cover a long axis with overlapping windows, so that images of any size keep their ground scale."""

import math
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class Span:
    seen: slice  # what the network is shown
    owned: slice  # the part of it that no other window sees better


def spans(length: int, limit: int, overlap: int) -> list[Span]:
    """The fewest equal windows of at most `limit` that share at least `overlap` with their neighbours."""
    count = max(1, math.ceil((length - overlap) / (limit - overlap)))
    size = math.ceil((length + (count - 1) * overlap) / count)
    starts = [index * (length - size) // max(1, count - 1) for index in range(count)]
    cuts = [0, *((start + size + following) // 2 for start, following in pairwise(starts)), length]
    return [
        Span(slice(start, start + size), slice(*owned))
        for start, owned in zip(starts, pairwise(cuts), strict=True)
    ]
