"""Accuracy of a classifier, overall and by class or group of classes, from 0 to 100."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from boxless.core.records import Ints


def confusion_matrix(actual: Sequence[str], predicted: Sequence[str], classes: Sequence[str]) -> Ints:
    """[C, C] counts: a row per actual class, a column per predicted one."""
    index = {name: number for number, name in enumerate(classes)}
    counts = np.zeros((len(classes), len(classes)), np.int64)
    for row, column in zip(actual, predicted, strict=True):
        counts[index[row], index[column]] += 1
    return counts


def accuracies(
    confusion: Ints, classes: Sequence[str], groups: Mapping[str, Collection[str]]
) -> dict[str, Any]:
    """Each figure is over images, so a group's larger classes weigh more. It is None where there are none."""

    def among(names: Collection[str]) -> dict[str, float | None]:
        rows = np.array([name in names for name in classes])
        images, right = int(confusion[rows].sum()), int(confusion.diagonal()[rows].sum())
        return {"accuracy": 100 * right / images if images else None, "images": images}

    return {
        **among(set(classes)),
        "classes": {name: among([name]) for name in classes},
        "groups": {group: among(names) for group, names in groups.items()},
    }
