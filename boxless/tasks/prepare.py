"""Step `prepare`: the user's data as separate artifacts, so that a change to one reruns little."""

import os
from pathlib import Path

import pyarrow as pa

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.data.datasets import fit_radiometry, read_dataset
from boxless.data.tables import IMAGES, TAGS, TRUTH, write_table
from boxless.data.truth import read_anchors
from boxless.tasks.project import Project


def run(project: Project[Params]) -> None:
    params = project.params.data
    dataset = read_dataset(project.root / params.source, params)
    anchors = read_anchors(project.root / params.anchors, dataset).table if params.anchors else None
    if Path(params.source).is_absolute():
        folder = os.path.relpath(dataset.root.resolve(), project.root.resolve())
    else:  # kept as spelled: folding `..` would step out of a linked folder on the wrong side
        folder = dataset.root.relative_to(project.root).as_posix()
    images = [
        {
            "image": sample.name,
            "path": f"{folder}/{sample.name}",
            **{field: getattr(sample.header, field) for field in ("digest", "width", "height", "gsd")},
        }
        for sample in dataset.samples
    ]
    tags = [{"image": sample.name, "split": sample.split, "tags": sample.tags} for sample in dataset.samples]
    radiometry = fit_radiometry(dataset, params.bands)
    write_table(pa.Table.from_pylist(images, IMAGES), project.artifact("images.parquet"))
    write_table(pa.Table.from_pylist(tags, TAGS), project.artifact("tags.parquet"))
    write_table(TRUTH.empty_table() if anchors is None else anchors, project.artifact("anchors.parquet"))
    write_text(radiometry.model_dump_json(indent=2) + "\n", project.artifact("radiometry.json"))
