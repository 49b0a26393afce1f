"""A grid of runs over switches and seeds in one project, whose cache gives them their shared stages."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from boxless.core.errors import BoxlessError
from boxless.core.files import write_json, write_text
from boxless.core.params import DetectParams, Params
from boxless.core.params.load import apply_overrides, value_at
from boxless.core.progress import say
from boxless.flows.folder import project_params
from boxless.flows.variants import run_variant
from boxless.reports.summary import Grid, figures, markdown_table, title

Metrics = dict[str, Any]
Switch = tuple[str, dict[str, str]]  # a column's title, and the override behind each of its values
DEFAULT_SWITCHES = ("ipr", "pbcl", "plms")
FIGURES = ("map_voc07", "corloc", "tag_map")


def run_ablation(root: Path, switches: Sequence[str], seeds: int) -> str:
    """Run the grid in a project, write ablation.md and ablation.json there, and return the table."""
    params = project_params(root)
    if not isinstance(params, DetectParams):
        raise BoxlessError(f"{root}: holds a classifier; `boxless protocol` compares those")

    def run(variant: Params) -> Metrics:
        return run_variant(root, variant, f"evaluate@{value_at(variant, 'last_stage')}")

    rows = run_grid(params, [parse_switch(text, params) for text in switches], seeds, run)
    table = ablation_table(rows)
    write_json(rows, root / "ablation.json")
    write_text(table + "\n", root / "ablation.md")
    return table


def parse_switch(text: str, params: DetectParams) -> Switch:
    """One of the paper's modules by name, or `key=a,b`."""
    if text in ("ipr", "pbcl"):
        return text.upper(), {"off": f"{text}.enabled=false", "on": f"{text}.enabled=true"}
    if text == "plms":
        if len(params.stages) == 1:  # copies of the first would lack the later stages' augmentation and rates
            raise BoxlessError(
                "--switch plms: this project has one stage, so there is no PLMS to turn off; make it "
                "with its preset's stages, or name other switches, such as --switch ipr --switch pbcl"
            )
        return "PLMS", {"off": "stages=1", "on": f"stages={len(params.stages)}"}
    key, _, listed = text.partition("=")
    values = list(dict.fromkeys(value.strip() for value in re.split(r",(?![^\[]*\])", listed)))
    if len(values) < 2 or not all(values):
        raise BoxlessError(
            f"--switch {text}: give ipr, pbcl, plms, or a parameter with two or more values, "
            "such as model.miner=oicr,pcl"
        )
    return key, {value: f"{key}={value}" for value in values}


def run_grid(
    params: DetectParams, switches: Sequence[Switch], seeds: int, run: Callable[[Params], Metrics]
) -> list[Metrics]:
    """For each combination, its switches' values and each seed's figures."""
    rows: list[Metrics] = []
    variants = []
    for choice in product(*(values.items() for _, values in switches)):
        rows.append(
            {
                "switches": [[name, value] for (name, _), (value, _) in zip(switches, choice, strict=True)],
                "runs": [],
            }
        )
        variants.append(
            apply_overrides(params, [override for _, override in choice])
        )  # refused before any run
    # Seeds go outermost, since the runs of one seed share the most.
    plan = list(product(range(params.seed, params.seed + seeds), zip(rows, variants, strict=True)))
    for number, (seed, (row, variant)) in enumerate(plan, 1):
        say(f"ablate: run {number} of {len(plan)}: {', '.join(map(' '.join, row['switches']))}, seed {seed}")
        row["runs"].append({"seed": seed, **figures(run(apply_overrides(variant, [f"seed={seed}"])))})
    return rows


def ablation_table(rows: list[Metrics]) -> str:
    """Means over the seeds, with their standard deviations."""
    shown = [key for key in FIGURES if all(key in run for row in rows for run in row["runs"])]

    def cell(values: list[float]) -> str:
        return f"{mean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")

    header = [*(name for name, _ in rows[0]["switches"]), *map(title, shown)]
    lines = [
        [
            *(value for _, value in row["switches"]),
            *(cell([run[key] for run in row["runs"]]) for key in shown),
        ]
        for row in rows
    ]
    return markdown_table(Grid(header, lines))
