"""The protocol's results as Markdown tables."""

from collections.abc import Mapping
from typing import Any

from boxless.reports.summary import Grid, markdown_table


def protocol_markdown(results: Mapping[str, Any]) -> str:
    """`results` holds each variant's `over_splits` figures; the confusion matrix is the last one's."""
    name, last = list(results.items())[-1]
    tables = {
        "Accuracy (%), mean ± standard deviation over the splits": Grid(
            ["Network", "Accuracy", "Splits"],
            [
                [variant, _figure(each), ", ".join(f"{value:.2f}" for value in each["splits"])]
                for variant, each in results.items()
            ],
        )
    }
    for key, corner in (("classes", "Class"), ("groups", "Group")):
        if rows := [[row, *(_figure(each[key][row]) for each in results.values())] for row in last[key]]:
            tables[f"By {corner.lower()}"] = Grid([corner, *results], rows)
    numbered = dict(enumerate(zip(last["classes"], last["confusion"], strict=True), 1))
    tables[f"Confusions of {name}, summed over the splits"] = Grid(
        ["Actual, against the predicted class's number", *map(str, numbered)],
        [[f"{number} {row}", *map(str, counts)] for number, (row, counts) in numbered.items()],
    )
    return "\n".join(f"## {heading}\n\n{markdown_table(table)}\n" for heading, table in tables.items())


def _figure(entry: Mapping[str, Any]) -> str:
    return (
        " ± ".join(f"{entry[key]:.2f}" for key in ("accuracy", "spread") if entry[key] is not None) or "n/a"
    )
