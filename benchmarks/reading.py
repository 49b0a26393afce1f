"""`check` and `prepare` on a dataset of DIOR's size, and on a tenth of it, with a warm disk cache.

The dataset is synthetic, in DIOR's layout: 800 px JPEG files of about 210 kB, each with an XML file of
eight boxes. The images are hard links to 250 files, which spares 5 GB of disk; each is still read and hashed.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Row, seconds
from boxless.data.demo import draw_tile

COUNTS = (2_500, 25_000)
DISTINCT, SIDE, CLASSES, BOXES = 250, 800, 20, 8
OBJECT = """
    <object>
        <name>class{}</name>
        <pose>Unspecified</pose>
        <bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>
    </object>"""
PREPARE = """
import sys
from pathlib import Path
from boxless.core.params import DetectParams
from boxless.tasks import prepare
from boxless.tasks.project import Project
prepare.run(Project(Path(sys.argv[1]), DetectParams(data={"source": sys.argv[2]})))
"""


def write_dior_like(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    notes = folder / "Annotations" / "Horizontal Bounding Boxes"
    splits = [folder / "JPEGImages-trainval", folder / "JPEGImages-test"]
    for each in (notes, *splits):
        each.mkdir(parents=True)
    terrain, _ = draw_tile(rng, SIDE, [])
    paths = [splits[index % 2] / f"{index:05}.jpg" for index in range(count)]
    for index, path in enumerate(paths):
        if index < DISTINCT:
            grain = rng.integers(0, 24, (SIDE, SIDE, 1), np.uint8)
            Image.fromarray(terrain + grain).save(path, quality=90)
        else:
            os.link(paths[index % DISTINCT], path)
        labels = rng.choice(rng.integers(CLASSES, size=2), BOXES)
        corners = rng.integers(1, SIDE - 60, (BOXES, 2))
        objects = [OBJECT.format(label, *at, *(at + 50)) for label, at in zip(labels, corners, strict=True)]
        size = f"<size><width>{SIDE}</width><height>{SIDE}</height></size>"
        (notes / f"{path.stem}.xml").write_text(f"<annotation>{size}{''.join(objects)}</annotation>")


def check_and_prepare(data: Path, project: Path) -> None:
    for arguments in (["-m", "boxless", "check", data], ["-c", PREPARE, project, data]):
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def measure() -> Iterator[Row]:
    times = []
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            data, project = Path(folder, "data"), Path(folder, "project")
            write_dior_like(data, count)
            times.append(seconds(partial(check_and_prepare, data, project)))
    yield Row(f"check and prepare, {COUNTS[1]:,} images", "", times[1], None, 60)
    yield Row("the same", f"{COUNTS[0]:,} images", times[1], times[0], 12, within=True, note="10x is linear")
