"""Every command and API call on a job and on ten times that job: its time, and its peak memory.

The networks are tiny and the images small, so that the work about them, where growth hides, sets the time.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import Row
from boxless.data.demo import write_demo
from tests.projects import TINY

IMAGES, SIDE = 500, 96
DETECTOR = [*TINY, "stages=2", "proposals.max_count=50"]
CLASSIFIER = ["backbone.name=test_vit", "backbone.weights=random", "model.size=96"]
ARRAYS = (
    "import sys, pathlib, cv2, boxless; "
    "images = [cv2.imread(str(path)) for path in pathlib.Path('demo/images').iterdir()]; "
    "getattr(boxless.load(sys.argv[1]), sys.argv[2])(images)"
)
# A child's `ru_maxrss` starts from that of its parent, so a small process starts the command.
METER = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print([time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20])"
)


def boxless(command: str, settings: list[str] | None = None) -> list[str]:
    return ["-m", "boxless", *command.split(), *(f"--set={each}" for each in settings or [])]


CALLS = {
    "`check`": boxless("check demo/tags.csv --boxes demo/boxes.csv"),
    "`init`": boxless("init demo/tags.csv --boxes demo/boxes.csv --out detector", DETECTOR),
    "`run`, a detector": boxless("run detector"),
    "`run`, nothing changed": boxless("run detector"),
    "`detect` to CSV": boxless("detect detector demo/images --out found.csv"),
    "`detect` to GeoPackage, drawn": boxless("detect detector demo/images --out found.gpkg --draw drawn"),
    "`Model.detect` on arrays": ["-c", ARRAYS, "detector", "detect"],
    "`evaluate`": boxless("evaluate found.csv --truth demo/boxes.csv"),
    "`proposals`": boxless("proposals demo/images --out proposals.parquet"),
    "`export`": boxless("export detector --format voc --out exported"),
    "`train`, a classifier": boxless("train scenes --out classifier", CLASSIFIER),
    "`classify` to GeoJSON": boxless("classify classifier demo/images --out classes.geojson"),
    "`Model.classify` on arrays": ["-c", ARRAYS, "classifier", "classify"],
}


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        jobs = [_write_data(Path(folder, str(count)), count) for count in (IMAGES, 10 * IMAGES)]
        for name, arguments in CALLS.items():
            (seconds, gib), (more_seconds, more_gib) = (_cost(job, arguments) for job in jobs)
            what, note = f"{name}, {10 * IMAGES:,} images", f"{more_gib:.2f} GiB against {gib:.2f}"
            yield Row(what, f"{IMAGES:,} images", more_seconds, seconds, 10, within=True, note=note)


def _write_data(job: Path, count: int) -> Path:
    write_demo(job / "demo", count, size=SIDE, geotiff=True)
    for number, image in enumerate(sorted((job / "demo" / "images").iterdir())):
        (job / "scenes" / f"class{number % 5}").mkdir(parents=True, exist_ok=True)
        os.link(image, job / "scenes" / f"class{number % 5}" / image.name)
    return job


def _cost(job: Path, arguments: list[str]) -> list[float]:
    """Seconds, and the GiB of the largest process."""
    command = [sys.executable, "-c", METER, sys.executable, *arguments]
    done = subprocess.run(command, cwd=job, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return list(json.loads(done.stdout))
