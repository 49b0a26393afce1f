"""`boxless export`: a project's last pseudo-labels as a box dataset."""

from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.core.files import atomic
from boxless.core.params import DetectParams
from boxless.core.params.load import read_params
from boxless.core.progress import say
from boxless.core.records import Detections
from boxless.data.exports import Labelled, write_dataset
from boxless.data.maps import Frame
from boxless.data.names import flat_stems
from boxless.data.tables import DETECTIONS, detections_by_image, read_table
from boxless.tasks.project import Project


def export_project(root: Path, layout: str, out: Path, complete_only: bool = False) -> None:
    if not (root / "params.yaml").is_file():
        raise BoxlessError(f"{root}: not a project; give the folder that `boxless train --out` wrote")
    params = read_params(root / "params.yaml")
    if not isinstance(params, DetectParams):
        raise BoxlessError(f"{root}: this project is a scene classifier, which has no boxes to export")
    project = Project(root, params)
    labels = project.artifact(params.last_stage, "labels.parquet")
    if not labels.is_file():
        raise BoxlessError(f"{root}: there are no pseudo-labels yet; `boxless run {root}` makes them")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise BoxlessError(f"{out}: this may hold corrected labels; export into a new or empty folder")

    by_image = detections_by_image(read_table(labels, DETECTIONS), project.classes)
    stems = flat_stems([image.name for image in project.images])
    images, incomplete = [], 0
    for image in project.split("train"):
        found = by_image.get(image.name, Detections.empty())
        is_complete = {project.classes[label] for label in found.labels} >= set(project.tag_names[image.name])
        incomplete += not is_complete
        if is_complete or not complete_only:
            images.append(Labelled(stems[image.name], image.path, Frame(image.width, image.height), found))
    try:
        with atomic(out.resolve()) as draft:
            write_dataset(images, project.classes, project.radiometry, layout, draft)
    except OSError as error:
        raise BoxlessError(f"{out}: could not export ({error})") from error
    say(f"{out}: {len(images)} images with {sum(len(image.found) for image in images)} boxes")
    if incomplete:
        fate = "were left out" if complete_only else "need boxes drawn, or --complete-only, before training"
        say(f"note: {incomplete} images have a tag with no box, and {fate}")
