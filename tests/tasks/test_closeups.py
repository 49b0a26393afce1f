from collections import Counter
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

from boxless.core.params.load import read_params
from boxless.core.records import Detections
from boxless.data.sources import image_digest
from boxless.tasks import closeups
from boxless.tasks.project import Image, Project
from boxless.training.bags import Bag


def seeds(*boxes, label=0):
    return Detections(np.float32(boxes), np.ones(len(boxes), np.float32), np.full(len(boxes), label))


@pytest.mark.parametrize("size", [(640, 480), (480, 208)])
def test_a_closeup_keeps_boxes_on_their_paint(size, tiny_project, tmp_path, monkeypatch):
    pixels, paint = np.zeros((*size[::-1], 3), np.uint8), seeds([320, 32, 416, 80])
    pixels[32:80, 320:416] = 255
    cv2.imwrite(str(tmp_path / "a.png"), pixels)
    images = [
        Image(name, tmp_path / "a.png", image_digest(tmp_path / "a.png"), *size, None) for name in "abcdef"
    ]
    monkeypatch.setattr(Project, "split", lambda *_: images)
    monkeypatch.setattr(closeups, "read_boxes", lambda *_: dict.fromkeys("abcdef", paint))
    monkeypatch.setattr(closeups, "extractor", lambda _: torch.from_numpy)
    (tmp_path / "artifacts").symlink_to(tiny_project / "artifacts")
    project = Project(tmp_path, read_params(tiny_project / "params.yaml"))
    cells = replace(paint, boxes=paint.boxes / 16)
    part = Bag("a", torch.zeros(size[1] // 16, size[0] // 16, 3), cells.boxes, np.array([True]), cells)

    opened, open_raster = [], closeups.open_raster
    monkeypatch.setattr(closeups, "open_raster", lambda *given: opened.append(1) or open_raster(*given))
    found = closeups.cached_closeups(project, 100)
    assert len(opened) <= len(images)
    assert len(found) == 3 and closeups.cached_closeups(project, 2) == found[:2]
    assert len({(crop.mirrored, crop.turns) for each in found for crop in each.crops}) > 4
    for closeup in found:
        bag = closeup.bag([part] * 4)
        expected = np.zeros((400, 400), bool)
        for x1, y1, x2, y2 in bag.labels.boxes.round().astype(int):
            expected[y1:y2, x1:x2] = True
        bright = (bag.inputs[..., 0] > 70).numpy()
        assert len(bag.labels) == 4 and (bright & expected).sum() > 0.93 * (bright | expected).sum()
        assert bag.proposals[1::2] == pytest.approx(bag.labels.boxes)


def test_crops_hold_their_seed_and_favour_no_class():
    rng, images, labels = np.random.default_rng(0), [], {}
    for number in range(200):
        size = rng.integers(600, 900, 2)
        corners = np.sort(rng.random((2, 2)) * size, axis=0)
        images.append(Image(str(number), Path(), "0", *size.tolist(), None))
        labels[str(number)] = seeds(corners.ravel(), label=int(number < 3))
    crops = list(closeups.plan_crops(images, labels, side=200))
    assert Counter(int(labels[crop.image.name].labels[0]) for crop in crops) == {0: 200, 1: 200}
    for crop in crops:
        box, seed = np.array(crop.box), labels[crop.image.name].boxes[0]
        assert (box[:2] >= 0).all() and (box[2:] <= (crop.image.width, crop.image.height)).all()
        assert (box[:2] <= seed[:2]).all() and (box[2:] > seed[2:] - 1).all()


@pytest.mark.parametrize("size", [(64, 64), (1000, 60)])
def test_no_crop_is_blown_up_or_squeezed(size):
    images, labels = [Image("a", Path(), "0", *size, None)], {"a": seeds(*[[10, 10, 40, 40]] * 50)}
    assert not list(closeups.plan_crops(images, labels, side=200))
    assert len(list(closeups.plan_crops(images, labels, side=60))) == 100


def test_no_seed_gives_no_crop():
    image = Image("a", Path(), "0", 10, 10, None)
    assert not list(closeups.plan_crops([image], {"a": Detections.empty()}, side=200))
