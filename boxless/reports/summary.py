"""metrics.json as tables, for the HTML report and for Markdown."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

TITLES = {
    "map_voc07": "AP (VOC07)",
    "map_all_points": "AP (all points)",
    "map_coco": "AP (COCO)",
    "corloc": "CorLoc",
    "proposal_recall": "Proposal recall",
    "tag_map": "Tag AP",
}


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]


def show(value: object) -> str:
    if value is None:
        return "n/a"
    return f"{value:.1f}" if isinstance(value, float) else str(value)


def figures(metrics: Mapping[str, Any]) -> dict[str, float]:
    """The numbers at the top level, the best known first."""
    keys = dict.fromkeys([*TITLES, *metrics])
    return {key: metrics[key] for key in keys if isinstance(metrics.get(key), int | float)}


def title(key: str) -> str:
    return TITLES.get(key, key.replace("_", " ").capitalize())


def grid(corner: str, rows: Mapping[str, Any]) -> Grid:
    """One row per name, and one column per figure that any row has."""
    rows = {name: row if isinstance(row, Mapping) else {"value": row} for name, row in rows.items()}
    keys = list(figures({key: 0 for row in rows.values() for key in figures(row)}))
    cells = [[name, *(show(row.get(key)) for key in keys)] for name, row in rows.items()]
    return Grid([corner, *map(title, keys)], cells)


def markdown_summary(metrics: Mapping[str, Any]) -> str:
    """A detector's or a classifier's metrics.json."""
    grids = [grid("Split", {metrics.get("split", "held out"): metrics})]
    for key, corner in (("stages", "Stage"), ("classes", "Class")):
        if metrics.get(key):
            grids.append(grid(corner, metrics[key]))
    return "\n\n".join(map(markdown_table, grids)) + "\n"


def markdown_table(table: Grid) -> str:
    rows = [[_as_text(name), *cells] for name, *cells in table.rows]
    lines = [table.header, ["---"] + ["---:"] * (len(table.header) - 1), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _as_text(name: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(name.split()))
