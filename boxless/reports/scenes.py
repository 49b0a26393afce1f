"""A classifier's HTML report: accuracy, confusions, the loss, and the evidence for some verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from boxless.core.records import Ints, Pixels
from boxless.reports import summary
from boxless.reports.page import chart_style, write_page

EXAMPLES = 12  # of mistakes, and of right verdicts
CLASSES_WITH_COUNTS = 45  # a larger matrix has no room for numbers


@dataclass(frozen=True)
class Verdict:
    image: str
    actual: str
    predicted: str
    score: float


def choose_examples(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """The most confident mistakes, which often are wrong labels, then each class's surest right verdict."""
    ranked = sorted(verdicts, key=lambda verdict: -verdict.score)
    wrong = [verdict for verdict in ranked if verdict.actual != verdict.predicted]
    right = {verdict.actual: verdict for verdict in ranked[::-1] if verdict.actual == verdict.predicted}
    return wrong[:EXAMPLES] + [right[name] for name in sorted(right)[:EXAMPLES]]


def write_scene_report(
    target: Path,
    metrics: Mapping[str, Any],
    log: pa.Table,
    pictures: Mapping[Verdict, Pixels],
    trained: int,
    finished: int,
) -> None:
    """`trained` counts the images that the scored network learnt from, `finished` those added afterwards."""
    figures = summary.figures(metrics)
    if "without_bank" in metrics:
        figures["accuracy_without_bank"] = metrics["without_bank"]["accuracy"]
    write_page(
        "scenes.html",
        target,
        metrics=metrics,
        figures=figures,
        trained=trained,
        finished=finished,
        classes=summary.grid("Class", metrics["classes"]),
        groups=summary.grid("Group", metrics["groups"]),
        confusion=confusion_chart(np.array(metrics["confusion"]), list(metrics["classes"])),
        loss=loss_chart(log),
        wrong={v: picture for v, picture in pictures.items() if v.actual != v.predicted},
        right={v: picture for v, picture in pictures.items() if v.actual == v.predicted},
    )


@chart_style()
def confusion_chart(confusion: Ints, classes: Sequence[str]) -> Figure:
    side = min(16, 2.5 + 0.3 * len(classes))
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="actual")
    shares = confusion / confusion.sum(1, keepdims=True).clip(1)
    axes.imshow(
        np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, interpolation="none"
    )  # the root shows rare ones
    names = [name[:24] for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    if len(classes) <= CLASSES_WITH_COUNTS:
        for row, column in np.argwhere(confusion):
            colour = "white" if shares[row, column] > 0.4 else "black"
            axes.text(column, row, confusion[row, column], ha="center", va="center", color=colour, size=8)
    return figure


@chart_style()
def loss_chart(log: pa.Table) -> Figure:
    figure = Figure(figsize=(5, 2.4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="log loss")
    axes.plot(log["step"].to_numpy(), log["log_loss"].to_numpy())
    return figure
