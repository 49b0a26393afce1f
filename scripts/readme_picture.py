"""Draw the README's picture: `python -m scripts.readme_picture PROJECT`, for a project trained on the demo.

The tiles are the first tagged ones that training held out. None is picked for its result.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import boxless
from boxless.core.records import Detections, Pixels
from boxless.data.rasters import read_image
from boxless.data.tables import detections_by_image
from boxless.reports.overlays import draw_detections, draw_heat, encode_jpeg
from boxless.tasks.predict import class_heatmaps
from boxless.tasks.project import Project

PICTURE = Path(__file__).parents[1] / "docs" / "demo.jpg"
COLUMNS, GAP = 4, 6


def draw(root: Path) -> Pixels:
    model = boxless.load(root)
    project = Project(root, model.card.params)
    held_out = project.split("test") or project.split("val")
    images = [image for image in held_out if project.tag_names[image.name]][:COLUMNS]
    table = model.detect({image.name: image.path for image in images}, min_score=model.card.map_threshold)
    found = detections_by_image(table, model.classes)
    columns = []
    for image, heat in zip(images, class_heatmaps(project, images), strict=True):
        pixels = read_image(image.path, project.radiometry)
        boxes = draw_detections(pixels, found.get(image.name, Detections.empty()), model.classes)
        caption = _caption("tags: " + ", ".join(project.tag_names[image.name]), image.width)
        evidence = draw_heat(pixels, heat[project.tags(image)].max(axis=0))
        column = np.vstack([caption, evidence, _caption("", image.width)[:GAP], boxes])
        columns.append(np.pad(column, ((0, 0), (GAP // 2,) * 2, (0, 0)), constant_values=255))
    picture = np.hstack(columns)
    note = "Synthetic demo tiles, held out. Above: heatmaps learnt from tags alone. Below: detections."
    return np.vstack([picture, _caption(note, picture.shape[1])])


def _caption(text: str, width: int) -> Pixels:
    strip = np.full((28, width, 3), 255, np.uint8)
    cv2.putText(strip, text, (3, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (28, 35, 48), 1, cv2.LINE_AA)
    return strip


if __name__ == "__main__":
    PICTURE.write_bytes(encode_jpeg(draw(Path(sys.argv[1])), quality=85))
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} kB")
