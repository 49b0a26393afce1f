"""Step `proposals`: every image's candidate boxes, from selective search or from the user's file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from boxless.core.params import DetectParams
from boxless.core.records import Floats
from boxless.data.proposal_files import read_proposals
from boxless.inference.proposals import CORES, find_proposals, write_proposals
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project


def run(project: Project[DetectParams]) -> None:
    given = project.params.data.proposals
    boxes = _read(project, project.root / given) if given else _search(project)
    names = [image.name for image in project.images]
    write_proposals(zip(names, boxes, strict=True), project.artifact("proposals.parquet"))


def _search(project: Project[DetectParams]) -> Iterable[Floats]:
    settings = (project.radiometry, project.params.scale, project.params.proposals)

    def compute(image: Image, path: Path) -> None:
        np.save(path, find_proposals(image.path, *settings))

    return map(np.load, per_image(project, "proposals", project.images, settings, compute, ".npy", CORES))


def _read(project: Project[DetectParams], path: Path) -> Iterable[Floats]:
    given = read_proposals(path, {image.name: (image.width, image.height) for image in project.images})
    return (given[image.name][: project.params.proposals.max_count] for image in project.images)
