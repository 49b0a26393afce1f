"""Score the held-out predictions: overall, by class and by group of classes."""

from typing import Any

import pyarrow as pa

from boxless.core.files import write_json
from boxless.core.params import SceneParams
from boxless.data.spreadsheet import write_csv
from boxless.data.tables import CLASS_SCORES, read_table
from boxless.metrics.accuracy import accuracies, check_groups, confusion_matrix
from boxless.reports.scenes import Verdict
from boxless.tasks.project import Project


def run(project: Project[SceneParams]) -> None:
    classes = sorted({tag for tags in project.tag_names.values() for tag in tags})
    check_groups(project.params.groups, classes)

    def score(found: list[Verdict]) -> dict[str, Any]:
        confusion = confusion_matrix([v.actual for v in found], [v.predicted for v in found], classes)
        return accuracies(confusion, classes, project.params.groups) | {"confusion": confusion.tolist()}

    split = "test" if project.split("test") else "val"
    found = verdicts(project, split)
    metrics = {"split": split, **score(found)}
    if split == "test" and project.split("val"):
        metrics["val_accuracy"] = score(verdicts(project, "val"))["accuracy"]
    if plain := verdicts(project, split, "scores_without_bank.parquet"):
        metrics["without_bank"] = score(plain)
    write_json(metrics, project.root / "metrics.json")
    pairs = {"actual": [v.actual for v in found], "predicted": [v.predicted for v in found]}
    write_csv(
        pa.table(pairs, pa.schema(dict.fromkeys(pairs, pa.string()))), project.artifact("confusion.csv")
    )


def verdicts(project: Project[SceneParams], split: str, table: str = "scores.parquet") -> list[Verdict]:
    """The likeliest class of each of the split's images that the table scores."""
    scores = read_table(project.artifact(table), CLASS_SCORES)
    rows = scores["score"].to_numpy().reshape(-1, len(project.classes))
    names = scores["image"].to_pylist()[:: len(project.classes)]
    return [
        Verdict(name, project.tag_names[name][0], project.classes[row.argmax()], float(row.max()))
        for name, row in zip(names, rows, strict=True)
        if project.splits[name] == split
    ]
