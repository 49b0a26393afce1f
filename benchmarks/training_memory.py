"""The peak memory of the `fast` preset's training steps, on ten times as many images.

The project is made up to the size of NWPU-400's: every tile has the same random features and 1,570 proposals.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from benchmarks.harness import Row, Skip, peak_gib
from boxless.core.params.load import apply_overrides
from boxless.core.records import Detections, Radiometry
from boxless.data.tables import IMAGES, TAGS, TRUTH, detections_table, write_table
from boxless.flows.params_file import params_text
from boxless.flows.presets import load_preset
from boxless.inference.proposals import write_proposals

TILES, SIDE, PROPOSALS, CLASSES = 800, 400, 1570, tuple("abcdefghij")
SHORT = ["heatmap.schedule.steps=50", "stages.*.schedule.steps=50"]  # more steps take no more memory
PROGRAM = """
from pathlib import Path
from boxless.core.params.load import read_params
from boxless.tasks import heatmap, train
from boxless.tasks.project import Project
project = Project(Path(sys.argv[1]), read_params(Path(sys.argv[1], "params.yaml")))
heatmap.run(project)
train.run(project, "1")
"""


def measure() -> Iterator[Row]:
    if sys.platform != "linux":
        raise Skip("needs Linux")
    peaks = []
    for count in (TILES, 10 * TILES):
        with TemporaryDirectory() as folder:
            write_project(Path(folder), count)
            peaks.append(peak_gib(PROGRAM, folder))
    what = f"Peak memory of training on {10 * TILES:,} tiles"
    yield Row(what, f"{TILES} tiles", peaks[1], peaks[0], 1.3, "GiB", within=True)


def write_project(root: Path, count: int) -> None:
    rng, artifacts = np.random.default_rng(0), root / "artifacts"
    (artifacts / "features").mkdir(parents=True)
    (root / "params.yaml").write_text(params_text(apply_overrides(load_preset("fast"), SHORT)))
    (artifacts / "radiometry.json").write_text(Radiometry().model_dump_json())
    names = [f"{number:032x}" for number in range(count)]
    np.save(root / "map.npy", rng.normal(size=(32, 32, 384)).astype(np.float16))
    for name in names:
        os.link(root / "map.npy", artifacts / "features" / f"{name}.npy")
    labels = np.arange(count) % len(CLASSES)
    images = [names, names, names, [SIDE] * count, [SIDE] * count, [None] * count]
    write_table(pa.table(images, schema=IMAGES), artifacts / "images.parquet")
    tags = [names, ["train"] * count, [[CLASSES[label]] for label in labels]]
    write_table(pa.table(tags, schema=TAGS), artifacts / "tags.parquet")
    write_table(TRUTH.empty_table(), artifacts / "anchors.parquet")
    corners = rng.random((PROPOSALS, 2), np.float32) * SIDE / 2
    boxes = np.hstack([corners, corners + SIDE / 4], dtype=np.float32)
    write_proposals(((name, boxes) for name in names), artifacts / "proposals.parquet")
    seeds = {
        name: Detections(boxes[:4], np.ones(4, np.float32), np.full(4, label))
        for name, label in zip(names, labels, strict=True)
    }
    write_table(detections_table(seeds, CLASSES), artifacts / "start" / "labels.parquet")
