"""Precision against recall, and the average precisions read from it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from boxless.core.records import Bools, Floats, Ints

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class Curve:
    """One class's ranked answers, kept only at the hits: the false ones between them lower the precision."""

    precision: Doubles  # at each hit
    positives: int

    @classmethod
    def from_ranked(cls, hits: Bools, positives: int) -> Self:
        ranks = np.flatnonzero(hits) + 1
        return cls(np.arange(1, len(ranks) + 1) / ranks, positives)

    @classmethod
    def from_scores(cls, scores: Floats, present: Bools) -> Self:
        """Equal scores are accepted together, so a constant score earns only the share of positives."""
        cuts = np.sort(scores[present])[::-1]
        return cls(_at_least(scores[present], cuts) / _at_least(scores, cuts), len(cuts))

    def sampled(self, steps: int) -> Doubles:
        """The best precision at recall 0, 1 / steps, ... 1 or beyond; 0 where that is never reached."""
        # In whole numbers: 3 hits of 10 reach a recall of 0.3, which 3 * 0.1 in floats would miss.
        hits_needed = np.maximum(-(-np.arange(steps + 1) * self.positives // steps), 1)
        return np.append(self._envelope(), 0.0).take(hits_needed - 1, mode="clip")

    def ap_voc07(self) -> float:
        return float(self.sampled(10).mean())

    def ap_all_points(self) -> float:
        return float(self._envelope().sum() / self.positives)

    def ap_uninterpolated(self) -> float:
        return float(self.precision.sum() / self.positives)

    def _envelope(self) -> Doubles:
        return np.maximum.accumulate(self.precision[::-1])[::-1]


def _at_least(values: Floats, cuts: Floats) -> Ints:
    return len(values) - np.searchsorted(np.sort(values), cuts)
