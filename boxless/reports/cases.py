"""How one class fares on held-out images, judged by their tags, and which images show that best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxless.core.records import Detections, Floats
from boxless.kernels.boxes import iou
from boxless.metrics.matching import MIN_IOU

PER_ROW = 3
ROWS = {
    "Confident": "tagged images with the highest scores",
    "Doubtful": "tagged images whose best box passes the threshold by the least",
    "Missed": "tagged images with no box over the threshold, or with an annotated object left unfound",
    "False alarms": "images without the tag that got a box; some may lack a tag that they deserve",
}


@dataclass(frozen=True)
class Case:
    """One class in one image."""

    image: str
    tagged: bool
    found: Detections  # the whole curve
    truth: Floats  # [N, 4]; empty without annotations
    threshold: float

    @cached_property
    def score(self) -> float:
        return float(self.found.scores.max(initial=0))

    @cached_property
    def boxes(self) -> Floats:
        return self.found.boxes[self.found.scores >= self.threshold]

    @cached_property
    def unfound(self) -> Floats:
        """The annotated boxes that no box over the threshold matches."""
        return self.truth[np.flatnonzero(iou(self.truth, self.boxes).max(axis=1, initial=0) <= MIN_IOU)]

    @property
    def note(self) -> str:
        note = f"best score {self.score:.2f}, {len(self.boxes)} over the threshold"
        if len(self.truth):
            note += f", {len(self.truth) - len(self.unfound)} of {len(self.truth)} annotated found"
        return note


def choose_cases(cases: Sequence[Case]) -> dict[str, list[Case]]:
    """The gallery's rows. No image stands in two of them."""
    ranked = sorted(cases, key=lambda case: -case.score)
    boxed = [case for case in ranked if case.tagged and len(case.boxes)]
    confident, rest = boxed[:PER_ROW], boxed[PER_ROW:][::-1]
    missed = [case for case in reversed(ranked) if case.tagged and not len(case.boxes)]
    missed = (missed + [case for case in rest if len(case.unfound)])[:PER_ROW]
    doubtful = [case for case in rest if case.image not in {each.image for each in missed}][:PER_ROW]
    alarms = [case for case in ranked if not case.tagged and len(case.boxes)][:PER_ROW]
    return dict(zip(ROWS, (confident, doubtful, missed, alarms), strict=True))


def tag_checks(cases: Sequence[Case]) -> dict[str, str]:
    """Figures that need no annotated box, by column title."""
    tagged = [case for case in cases if case.tagged]
    others = [case for case in cases if not case.tagged]
    boxes = np.concatenate([np.zeros((0, 4), np.float32), *(case.boxes for case in tagged)])
    sides = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    return {
        "Tagged images with a box": _share_with_a_box(tagged),
        "Other images with a box": _share_with_a_box(others),
        "Median box length": f"{np.median(sides):.0f} px" if len(sides) else "n/a",
    }


def _share_with_a_box(cases: Sequence[Case]) -> str:
    return f"{sum(len(case.boxes) > 0 for case in cases)} of {len(cases)}"
