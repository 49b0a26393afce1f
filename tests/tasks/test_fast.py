import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from boxless.core.errors import RunError
from boxless.core.params.load import apply_overrides, read_params
from boxless.core.records import Detections
from boxless.data.tables import DETECTIONS, read_table, write_table
from boxless.flows.presets import load_preset
from boxless.tasks import features, masks, mosaics, predict
from boxless.tasks.boxes import read_boxes
from boxless.tasks.features import features_key, read_features
from boxless.tasks.in_process import run_in_process
from boxless.tasks.project import Image, Project
from boxless.tasks.stage_bags import StageBags
from boxless.training.bags import Bag
from boxless.training.sampling import draw_proposals, draw_window, window_count
from tests.projects import tiny_params


def test_annotated_boxes_change_no_weight(tiny_project, tiny_data, tmp_path):
    run_in_process(tmp_path, tiny_params(tiny_data, "data.boxes=null"))
    for name in ("model.safetensors", "model.json"):
        assert (tmp_path / "model" / name).read_bytes() == (tiny_project / "model" / name).read_bytes()
    without, scored = (json.loads((root / "metrics.json").read_text()) for root in (tmp_path, tiny_project))
    assert "map_voc07" in scored and "map_voc07" not in without
    assert (without["split"], without["tag_map"]) == ("val", scored["tag_map"])


def test_given_boxes_stay_among_the_labels_of_every_stage(tiny_project, tiny_data, tmp_path):
    project = Project(tiny_project, read_params(tiny_project / "params.yaml"))
    image = next(each.name for each in project.split("train") if project.tag_names[each.name])
    label = project.tag_names[image][0]
    (tmp_path / "few.csv").write_text(f"image,label,x1,y1,x2,y2\n{image},{label},11,12,53,54\n")
    run_in_process(tmp_path, tiny_params(tiny_data, f"data.anchors={tmp_path / 'few.csv'}"), until="pseudo@1")
    given = {"image": image, "label": label, "score": 1, "x1": 11, "y1": 12, "x2": 53, "y2": 54}
    for stage in ("start", "1"):
        assert given in read_table(tmp_path / "artifacts" / stage / "labels.parquet", DETECTIONS).to_pylist()


def test_enlarged_images_give_boxes_in_the_files_own_pixels(tiny_data, tmp_path):
    params = tiny_params(tiny_data, "scale=2", "features.window=192", "stages=1", "proposals.max_count=200")
    run_in_process(tmp_path, params, until="predict@1")
    project = Project(tmp_path, params)
    assert read_features(project, project.images[0]).shape[:2] == (22, 22)  # 160 x 2 x 1.12 / 16
    found = Detections.join(list(read_boxes(project, "1", "detections.parquet").values()))
    assert 140 < found.boxes.max() <= 160


@pytest.mark.parametrize("scale", [1, 2])
def test_masks_become_seeds_in_the_files_own_pixels(tiny_project, tiny_data, tmp_path, monkeypatch, scale):
    asked = []

    def one_rectangle(_, points):
        asked.extend(points.round(3).tolist())
        logits = -np.ones((len(points), 80, 80), np.float32)
        logits[:, 40:60, 10:40] = 1
        return logits, np.ones(len(points), np.float32)

    monkeypatch.setattr(masks, "Segmenter", lambda *_: one_rectangle)
    project = Project(tiny_project, read_params(tiny_project / "params.yaml"))
    image = next(each.name for each in project.split("train") if project.tag_names[each.name])
    (tmp_path / "few.csv").write_text(f"image,label,x,y\n{image},{project.tag_names[image][0]},40,100\n")
    settings = [
        f"scale={scale}",
        "seeds={segmenter: fake, margin: 0}",
        f"data.anchors={tmp_path / 'few.csv'}",
    ]
    run_in_process(tmp_path, params := tiny_params(tiny_data, *settings), until="seeds")
    seeds = read_boxes(Project(tmp_path, params), "start", "labels.parquet")
    assert np.unique(Detections.join(list(seeds.values())).boxes.round(2), axis=0).tolist() == [
        [20, 80, 80, 120]
    ]
    assert [0.25, 0.625] in asked


def test_a_cached_mosaic_keeps_boxes_on_their_paint(tiny_project, tmp_path, monkeypatch):
    def painted(*_):
        pixels = np.zeros((160, 160, 3), np.uint8)
        pixels[16:48, 80:144] = 255
        return pixels

    monkeypatch.setattr(mosaics, "read_image", painted)
    monkeypatch.setattr(
        mosaics, "extractor", lambda _: lambda pixels: torch.from_numpy(pixels[::4, ::4].copy())
    )
    params = read_params(tiny_project / "params.yaml")
    (tmp_path / "artifacts").symlink_to(tiny_project / "artifacts")
    paint = Detections(np.float32([[5, 1, 9, 3]]), np.ones(1, np.float32), np.zeros(1, np.int64))
    part = Bag("a", torch.zeros(10, 10, 3), paint.boxes, np.array([True, False]), paint)
    found = mosaics.cached_mosaics(Project(tmp_path, params), "2")
    assert len({turns for mosaic in found for turns in mosaic.turns}) > 1
    for mosaic in found:
        bag = mosaic.bag([part, part, part, replace(part, tags=np.array([False, True]))])
        expected = np.zeros((40, 40), bool)
        for x1, y1, x2, y2 in bag.labels.boxes.round().astype(int):
            expected[y1:y2, x1:x2] = True
        assert ((bag.inputs[..., 0] > 60).numpy() == expected).all()
        assert bag.tags.all() and bag.proposals == pytest.approx(bag.labels.boxes)


def test_mosaics_join_images_of_one_size_and_a_new_image_changes_few():
    def image(number):
        side = 400 if number % 2 else 4000
        return Image(str(number), Path(), hashlib.md5(str(number).encode()).hexdigest(), side, side, None)

    before, after = (set(mosaics.plan_mosaics([image(n) for n in range(count)], "2")) for count in (800, 801))
    assert len(before) > 180 and len(after - before) < 15
    assert all(len({each.width for each in mosaic.images}) == 1 for mosaic in before)


def test_windows_of_a_large_map_keep_labels_on_their_paint():
    rng, features = np.random.default_rng(0), torch.zeros(90, 200, 1)
    features[60:66, 150:160] = 1
    paint = Detections(np.float32([[150, 60, 160, 66]]), np.ones(1, np.float32), np.zeros(1, np.int64))
    windows = [draw_window(Bag("a", features, paint.boxes, np.array([True]), paint), rng) for _ in range(50)]
    assert window_count((200, 90)) == 10 and 15 < sum(bool(bag.tags.any()) for bag in windows) < 45
    for bag in windows:
        assert bag.size == (42, 42) and len(bag.labels) == (bag.inputs.sum() > 30)
        for x1, y1, x2, y2 in bag.labels.boxes.astype(int):
            assert bag.inputs[y1:y2, x1:x2].sum() == bag.inputs.sum() == (x2 - x1) * (y2 - y1)


def test_a_small_box_inside_a_label_is_drawn_more_often_than_one_outside():
    label = Detections(np.float32([[0, 0, 20, 20]]), np.ones(1, np.float32), np.zeros(1, np.int64))
    boxes = np.float32([[2, 2, 5, 5], [25, 25, 28, 28]])
    bag = Bag("a", torch.zeros(32, 32, 1), boxes, np.array([True]), label)
    drawn = draw_proposals(bag, 50_000, np.random.default_rng(0)).proposals
    inside, outside = ((drawn == box).all(1).sum() for box in boxes)
    assert inside / outside == pytest.approx(5, rel=0.15)


def test_a_stage_with_no_label_stops_even_with_empty_images(tiny_project, tmp_path):
    shutil.copytree(tiny_project / "artifacts", tmp_path / "artifacts")
    write_table(DETECTIONS.empty_table(), tmp_path / "artifacts" / "start" / "labels.parquet")
    with pytest.raises(RunError, match="no object was found"):
        StageBags(Project(tmp_path, read_params(tiny_project / "params.yaml")), "1", {}, None)


def test_a_stage_stops_when_every_labelled_image_would_be_left_out(tiny_project):
    project = Project(tiny_project, read_params(tiny_project / "params.yaml"))
    for tags in project.tag_names.values():
        tags += ["unseen"] * bool(tags)
    with pytest.raises(RunError, match="a tag for which no object was found"):
        StageBags(project, "1", {}, None)


def test_two_images_at_once_give_what_one_at_a_time_does(tiny_data, tmp_path):
    params, threads, found = tiny_params(tiny_data, "stages=1"), torch.get_num_threads(), []
    run_in_process(tmp_path, params, until="train@1")
    try:
        for count in (1, 2):
            shutil.rmtree(tmp_path / ".boxless" / "store")
            torch.set_num_threads(count)
            shutil.rmtree(tmp_path / "artifacts" / "features")
            features.run(project := Project(tmp_path, params))
            predict.run(project, "1")
            assert torch.get_num_threads() == count
            found.append(read_table(project.artifact("1", "detections.parquet"), DETECTIONS))
    finally:
        torch.set_num_threads(threads)
    assert len(found[0]) and found[0].equals(found[1])


def test_new_weights_in_one_folder_are_new_features(tiny_project, tiny_data, tmp_path):
    project, keys = Project(tiny_project, tiny_params(tiny_data, f"backbone.weights={tmp_path}")), []
    for content in (b"old", b"new"):
        (tmp_path / "model.safetensors").write_bytes(content)
        keys.append(features_key(project))
    assert keys[0] != keys[1]


def test_accurate_differs_from_fast_in_its_masks_alone():
    fast, accurate = load_preset("fast"), load_preset("accurate")
    assert fast != accurate and apply_overrides(accurate, ["seeds.sides=[448]"]) == fast
