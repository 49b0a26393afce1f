"""Accuracy of a classifier, overall and by class or group of classes, from 0 to 100."""

from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np

from boxless.core.errors import BoxlessError
from boxless.core.records import Ints


def confusion_matrix(actual: Sequence[str], predicted: Sequence[str], classes: Sequence[str]) -> Ints:
    """[C, C] counts: a row per actual class, a column per predicted one."""
    index = {name: number for number, name in enumerate(classes)}
    counts = np.zeros((len(classes), len(classes)), np.int64)
    for row, column in zip(actual, predicted, strict=True):
        counts[index[row], index[column]] += 1
    return counts


def check_groups(groups: Mapping[str, Collection[str]], classes: Sequence[str]) -> None:
    for group, names in groups.items():
        if unknown := sorted(set(names) - set(classes)):
            raise BoxlessError(
                f"groups.{group}: no class is named {unknown[0]!r}; choose from {', '.join(classes)}"
            )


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


def over_splits(runs: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Several splits' `accuracies` and `confusion` as means, sample deviations and summed counts."""

    def mean(entries: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
        values = [entry["accuracy"] for entry in entries if entry["accuracy"] is not None]
        return {
            "accuracy": fmean(values) if values else None,
            "spread": stdev(values) if len(values) > 1 else None,
        }

    return {
        **mean(runs),
        "splits": [run["accuracy"] for run in runs],
        **{
            key: {name: mean([run[key][name] for run in runs]) for name in runs[0][key]}
            for key in ("classes", "groups")
        },
        "confusion": np.sum([run["confusion"] for run in runs], axis=0).tolist(),
    }
