"""The training log: each step's loss terms, checked and averaged into a bounded number of rows."""

import csv
import io
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from boxless.core.errors import RunError
from boxless.core.files import write_text

MAX_ROWS = 200


@dataclass(frozen=True)
class Step:
    """What a loss function makes of one batch. With no terms, nothing is learnt from it."""

    terms: dict[str, Tensor]  # scalars, already weighted
    counts: dict[str, float] = field(default_factory=dict)
    images: list[str] = field(default_factory=list)


class Log:
    def __init__(self, name: str, steps: int) -> None:
        self.name, self.steps = name, steps
        self.rows: list[dict[str, float]] = []
        self.open_row: dict[str, list[float]] = defaultdict(list)
        self.unread: list[tuple[int, Step]] = []

    def add(self, done: int, step: Step) -> None:
        """Queue the result of step `done` (from 1). Its values stay on the device until `read`."""
        terms = {name: term.detach().float().reshape(()) for name, term in step.terms.items()}
        self.unread.append((done, Step(terms, step.counts, step.images)))

    def read(self) -> None:
        """Fetch the queued terms in one transfer; stop at the first that is not finite."""
        queued = [term for _, step in self.unread for term in step.terms.values()]
        values = iter(torch.stack(queued).tolist() if queued else [])
        for done, step in self.unread:
            for name in step.terms:
                value = next(values)
                if not math.isfinite(value):
                    raise RunError(
                        f"{self.name}: the loss term `{name}` became {value} at step {done}, on "
                        f"{', '.join(step.images)}; lower the schedule's `lr`, or check those images"
                    )
                self.open_row[name].append(value)
            for name, count in step.counts.items():
                self.open_row[name].append(float(count))
            if done % math.ceil(self.steps / MAX_ROWS) == 0 or done == self.steps:
                means = {name: sum(seen) / len(seen) for name, seen in self.open_row.items()}
                self.rows.append({"step": done, **means})
                self.open_row.clear()
        self.unread.clear()


def write_log(rows: list[dict[str, float]], path: Path) -> None:
    """A CSV with `step` and a column per term or count; empty where a row had none."""
    text = io.StringIO()
    columns = dict.fromkeys(["step", *(name for row in rows for name in row)])
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {name: float(f"{value:.6g}") for name, value in row.items()} | {"step": row["step"]} for row in rows
    )
    write_text(text.getvalue(), path)
