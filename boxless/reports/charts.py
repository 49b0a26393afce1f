"""The report's charts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boxless.reports.overlays import hex_colour
from boxless.reports.page import chart_style

COLUMNS = 5
POINTS = 150  # of a loss curve; each is the mean of its steps


@chart_style()
def precision_recall(curves: Mapping[str, pa.Table], classes: Sequence[str]) -> Figure:
    """One panel per class, from each stage's table of `label, recall, precision`."""
    figure, panels = _panels(classes)
    for axes, name in zip(panels, classes, strict=True):
        for index, (stage, table) in enumerate(curves.items()):
            rows = table.filter(pc.equal(table["label"], name))
            axes.plot(rows["recall"].to_numpy(), rows["precision"].to_numpy(), **_line(stage, index))
        axes.set(xlim=(0, 1.02), ylim=(0, 1.04), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
    figure.supxlabel("recall", size=9)
    figure.supylabel("precision", size=9)
    figure.legend(handles=panels[0].lines, loc="outside upper right", ncols=len(curves))
    return figure


@chart_style()
def loss_curves(logs: Mapping[str, pa.Table]) -> Figure:
    """One panel per logged column, with one line per stage."""
    names = list(dict.fromkeys(name for log in logs.values() for name in log.column_names if name != "step"))
    figure, panels = _panels(names)
    lines = {}
    for axes, name in zip(panels, names, strict=True):
        for index, (stage, log) in enumerate(logs.items()):
            if name in log.column_names and len(log):
                steps, values = (_means(log[column]) for column in ("step", name))
                (lines[stage],) = axes.plot(steps, values, **_line(stage, index))
    figure.supxlabel("step", size=9)
    figure.legend(handles=list(lines.values()), loc="outside upper right", ncols=len(logs))
    return figure


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    columns = max(1, min(COLUMNS, len(titles)))
    rows = max(1, math.ceil(len(titles) / columns))
    figure = Figure(figsize=(2.3 * columns + 0.6, 1.8 * rows + 0.5), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title if len(title) <= 30 else title[:29] + "…", size=10)
    return figure, panels


def _line(stage: str, index: int) -> dict[str, Any]:
    return {"label": f"stage {stage}", "color": hex_colour(index)}


def _means(column: pa.ChunkedArray) -> list[float]:
    values = column.cast(pa.float64()).to_numpy()
    return [part.mean() for part in np.array_split(values, min(POINTS, len(values)))]
