"""Images and their boxes as a COCO, YOLO or VOC dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import yaml
from PIL import Image

from boxless.core.files import write_text
from boxless.core.progress import track
from boxless.core.records import Detections, Radiometry
from boxless.data.folders import EXPORT_MARK
from boxless.data.headers import is_turned
from boxless.data.maps import Frame
from boxless.data.rasters import read_image
from boxless.data.results import write_coco
from boxless.data.sources import JPEG_START
from boxless.data.tables import detections_table

IMAGE_FOLDERS = {"coco": "images/train", "yolo": "images/train", "voc": "JPEGImages"}


@dataclass(frozen=True)
class Labelled:
    stem: str  # of its files in the dataset
    path: Path
    frame: Frame
    found: Detections


def write_dataset(
    images: Sequence[Labelled], classes: Sequence[str], radiometry: Radiometry, layout: str, folder: Path
) -> None:
    image_folder = folder / IMAGE_FOLDERS[layout]
    image_folder.mkdir(parents=True)
    (folder / EXPORT_MARK).touch()
    files = {}
    for image in track(images, "export", len(images)):
        files[_copy_image(image.path, radiometry, image_folder, image.stem, layout == "voc")] = image
    {"coco": _write_coco, "yolo": _write_yolo, "voc": _write_voc}[layout](files, classes, folder)


def _copy_image(path: Path, radiometry: Radiometry, folder: Path, stem: str, as_jpeg: bool) -> str:
    """Other tools must see the pixels that the boxes refer to: 8-bit RGB, with no EXIF rotation."""
    if path.suffix.lower() in (".jpg", ".jpeg") and radiometry == Radiometry():
        data = path.read_bytes()
        if data.startswith(JPEG_START) and not is_turned(data):
            (folder / f"{stem}.jpg").write_bytes(data)
            return f"{stem}.jpg"
    name = f"{stem}.jpg" if as_jpeg else f"{stem}.png"  # VOC readers look for .jpg alone
    Image.fromarray(read_image(path, radiometry)).save(folder / name, quality=95, compress_level=1)
    return name


def _write_coco(files: Mapping[str, Labelled], classes: Sequence[str], folder: Path) -> None:
    table = detections_table({name: image.found for name, image in files.items()}, classes)
    frames = {name: image.frame for name, image in files.items()}
    path = folder / "annotations" / "instances_train.json"
    write_coco(table, frames, classes, path, "Boxes predicted by a boxless model")


def _write_yolo(files: Mapping[str, Labelled], classes: Sequence[str], folder: Path) -> None:
    for image in files.values():
        boxes = image.found.boxes.astype(np.float64) / ((image.frame.width, image.frame.height) * 2)
        lines = [
            f"{label} {(x1 + x2) / 2:.7f} {(y1 + y2) / 2:.7f} {x2 - x1:.7f} {y2 - y1:.7f}"
            for label, (x1, y1, x2, y2) in zip(image.found.labels, boxes, strict=True)
        ]
        _write_lines(lines, folder / "labels" / "train" / f"{image.stem}.txt")
    _write_lines(classes, folder / "classes.txt")
    # Ultralytics refuses a dataset with no `val`.
    index = {"train": IMAGE_FOLDERS["yolo"], "val": IMAGE_FOLDERS["yolo"], "names": dict(enumerate(classes))}
    text = yaml.safe_dump(index, allow_unicode=True, sort_keys=False)
    write_text("# Point `val` at checked labels before you trust a score.\n" + text, folder / "data.yaml")


def _write_voc(files: Mapping[str, Labelled], classes: Sequence[str], folder: Path) -> None:
    for name, image in files.items():
        root = ElementTree.Element("annotation")
        size = {"width": image.frame.width, "height": image.frame.height, "depth": 3}
        _add(root, {"folder": IMAGE_FOLDERS["voc"], "filename": name, "size": size})
        for label, box in zip(image.found.labels, image.found.boxes, strict=True):
            x1, y1, x2, y2 = (round(edge) for edge in box)
            # VOC counts from 1 and includes the last pixel.
            corners = {"xmin": min(x1 + 1, max(x2, 1)), "ymin": min(y1 + 1, max(y2, 1))}
            corners |= {"xmax": max(x2, 1), "ymax": max(y2, 1)}
            fields = {"name": classes[label], "pose": "Unspecified", "truncated": 0, "difficult": 0}
            _add(root, {"object": fields | {"bndbox": corners}})
        ElementTree.indent(root)
        text = ElementTree.tostring(root, encoding="unicode")
        write_text(text + "\n", folder / "Annotations" / f"{image.stem}.xml")
    _write_lines([image.stem for image in files.values()], folder / "ImageSets" / "Main" / "train.txt")
    _write_lines([f"{name}:::" for name in classes], folder / "labelmap.txt")  # CVAT's list of classes


def _add(parent: ElementTree.Element, fields: Mapping[str, object]) -> None:
    for tag, value in fields.items():
        child = ElementTree.SubElement(parent, tag)
        if isinstance(value, Mapping):
            _add(child, value)
        else:
            child.text = str(value)


def _write_lines(lines: Sequence[str], path: Path) -> None:
    write_text("".join(f"{line}\n" for line in lines), path)
