"""Jobs from files to files, with the network replaced by an exact stand-in."""

import json
import shutil

import cv2
import numpy as np
import pyarrow.parquet as pq
import pyogrio
import pytest
import rasterio
import torch
from PIL import Image

import boxless
from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams, SceneParams
from boxless.core.params.load import apply_overrides
from boxless.core.records import Radiometry
from boxless.data.model_folder import ModelCard, save_model
from boxless.data.results import read_detections
from boxless.data.tables import boxes_of
from boxless.models.dwsl import SceneNet
from boxless.reports.overlays import class_colour
from tests.inference.painted import ExactDetector, north_up, paint, write_geotiff

SURE, DOUBTFUL = (20, 30, 80, 70), (300, 100, 320, 140)


def saved(folder, params, classes, weights=None):
    sizes = {"gsd": 0.5, "tile": 64, "largest_side": 64, "map_threshold": 0.4}
    card = ModelCard(classes=classes, radiometry=Radiometry(), params=params, **sizes)
    save_model(card, weights or {"unused": torch.zeros(1)}, folder)
    return boxless.load(folder)


@pytest.fixture
def model(tmp_path):
    model = saved(tmp_path / "model", DetectParams(), ("ship",))
    model.detector = ExactDetector(numbered=False, score=lambda box: 0.9 if box[2] - box[0] > 45 else 0.2)
    return model


@pytest.fixture
def classifier(tmp_path):
    model = saved(tmp_path / "model", SceneParams(), ("dark", "red"))

    def redness(images):
        red = np.array([(pixels[..., 0] > 132).mean() for pixels in images], np.float32)
        return np.stack([1 - red, red], axis=1)

    model.classifier = redness
    return model


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "in").mkdir()
    return write_geotiff(tmp_path / "in" / "scene.tif", paint(400, 180, [SURE, DOUBTFUL]))


def test_paths_and_arrays_give_the_same_boxes(model, scene):
    pixels = paint(400, 180, [SURE, DOUBTFUL])
    given = {
        "scene.tif": [scene, str(scene), scene.parent],
        "array-0": [pixels, [pixels]],
        "a": [{"a": pixels}],
    }
    for name, forms in given.items():
        for images in forms:
            table = model.detect(images)
            assert table["image"].to_pylist() == [name, name]
            assert boxes_of(table).tolist() == [[*SURE], [*DOUBTFUL]]


@pytest.mark.parametrize(
    ("suffix", "default"), [(".parquet", 2), (".csv", 2), (".json", 2), (".geojson", 1), (".gpkg", 1)]
)
def test_tables_keep_the_curve_and_maps_the_sure_boxes(model, scene, tmp_path, suffix, default):
    out = tmp_path / f"out{suffix}"
    for min_score, count in ((None, default), (0, 2), (0.9, 1), (0.95, 0)):
        assert len(model.detect(scene, out=out, min_score=min_score)) == count
        assert (len(read_detections(out)) if default == 2 else pyogrio.read_info(out)["features"]) == count


@pytest.mark.parametrize(
    ("gsd", "scale", "seen"), [(0.25, None, 50), (1, None, 200), (0.52, None, 100), (1, 1.5, 150)]
)
def test_rasters_are_resampled_to_the_models_resolution(model, tmp_path, gsd, scale, seen):
    path = write_geotiff(tmp_path / "a.tif", paint(100, 100, [SURE]), north_up(gsd))
    assert boxes_of(model.detect(path, scale=scale)).tolist() == [[*SURE]]
    assert model.detector.shapes == [(seen, seen)]


def test_each_number_type_gets_its_own_stretch(model):
    pixels = np.random.default_rng(0).integers(0, 20, (100, 100, 3), np.uint8)
    pixels[30:70, 20:80] = 250
    table = model.detect([pixels, pixels.astype(np.uint16) * 16, pixels / 255])
    assert boxes_of(table).tolist() == [[*SURE]] * 3


def test_pictures_show_the_sure_boxes_alone(model, scene, tmp_path):
    model.detect(scene, draw=tmp_path / "pictures")
    picture = np.asarray(Image.open(tmp_path / "pictures" / "scene.tif.jpg")).astype(int)
    assert picture[50, 20, 2] > class_colour(0)[2] / 2
    assert picture[90:150, 290:330, 2].max() < 80


def test_an_interrupted_job_continues_and_notices_a_changed_file(model, tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(5):
        Image.fromarray(paint(100, 90 + number, [SURE])).save(tmp_path / "in" / f"{number}.png")
    exact = model.detector

    def stop_at_the_fourth(box):
        if len(exact.shapes) == 4:
            raise KeyboardInterrupt
        return 0.9

    exact.score = stop_at_the_fourth
    with pytest.raises(KeyboardInterrupt):
        model.detect(tmp_path / "in", out=tmp_path / "out.parquet")
    assert not (tmp_path / "out.parquet").exists()

    Image.fromarray(paint(100, 91, [(1, 2, 3, 4)])).save(tmp_path / "in" / "1.png")
    model.detector = ExactDetector()
    model.detect(tmp_path / "in", out=tmp_path / "out.parquet")
    assert [height for height, _ in model.detector.shapes] == [91, 93, 94]
    assert boxes_of(pq.read_table(tmp_path / "out.parquet")).tolist() == [
        [*SURE],
        [1, 2, 3, 4],
        *[[*SURE]] * 3,
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "model", "out.parquet"]


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (["in/scene.tif", "plain.png"], {"out": "out.gpkg"}, "plain.png has no georeference"),
        ("plain.png", {"out": "out.geojson"}, "plain.png has no georeference"),
        ("in", {"out": "out.shp"}, "ends in one of .parquet"),
        ("in", {"out": "model/model.json"}, "is an input"),
        ("in", {"out": "plain.png/out.csv"}, "cannot write here"),
        ("in", {"draw": "in"}, "holds input images"),
        ({"../a": "plain.png"}, {"draw": "pictures"}, "outside pictures"),
        ("in", {"min_score": 50}, "from 0 to 1"),
        ("in", {"scale": 0}, "over 0"),
        (["in", "cut.png"], {}, "cut.png: cannot be read"),
        ("coarse.tif", {}, "too coarse"),
        ("absent.png", {}, "no such file"),
        ([], {}, "no images"),
        (3, {}, "give a path or a NumPy array"),
    ],
)
def test_mistakes_are_refused_before_any_work(model, scene, tmp_path, monkeypatch, images, options, message):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(paint(50, 50, [])).save("plain.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "plain.png").read_bytes()[:60])
    write_geotiff("coarse.tif", paint(50, 50, []), north_up(10))
    with pytest.raises(boxless.BoxlessError, match=message):
        model.detect(images, **options)
    assert model.detector.shapes == []


def test_each_model_names_its_own_command(tmp_path, scene):
    with pytest.raises(boxless.BoxlessError, match="use `detect`"):
        saved(tmp_path / "a", DetectParams(), ("x",)).classify(scene)
    with pytest.raises(boxless.BoxlessError, match="use `classify`"):
        saved(tmp_path / "b", SceneParams(), ("x", "y")).detect(scene)


def test_a_model_of_format_1_keeps_its_network_and_its_suppression(model):
    fields = json.loads((model.folder / "model.json").read_text()) | {"format_version": 1}
    params = fields["params"]
    del params["backbone"]["dropped_blocks"], params["predict"]["soft"], params["predict"]["rescore"]
    for stage in params["stages"].values():
        del stage["closeups"]
    (model.folder / "model.json").write_text(json.dumps(fields))
    read = boxless.load(model.folder).card.params
    assert (read.backbone.dropped_blocks, read.predict.soft, read.predict.rescore) == (0, False, False)


def test_damaged_and_newer_models_are_refused(model):
    card, weights = model.folder / "model.json", model.folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")
    with pytest.raises(boxless.BoxlessError, match=r"model\.safetensors: damaged"):
        boxless.load(model.folder)
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 99}))
    with pytest.raises(boxless.BoxlessError, match="format 99 is newer"):
        boxless.load(model.folder)
    card.write_text("{")
    with pytest.raises(boxless.BoxlessError, match=r"model\.json: damaged"):
        boxless.load(model.folder)


def test_whole_images_get_their_best_classes_across_batches(classifier):
    images = [paint(40, 40 + n, [(0, 0, 30, 99)] if n % 3 == 0 else []) for n in range(40)]
    table = classifier.classify(images)
    assert table.column_names == ["image", "label", "score"]
    assert table["label"].to_pylist() == ["dark" if n % 3 else "red" for n in range(40)]
    assert classifier.classify(images[0], top=5).to_pylist() == [
        {"image": "array-0", "label": "red", "score": 0.75},
        {"image": "array-0", "label": "dark", "score": 0.25},
    ]


def test_a_large_geotiff_gives_a_georeferenced_grid(classifier, tmp_path):
    pixels = paint(300, 256, [(128, 0, 300, 128)])  # at half the model's 0.5 m, a cell is 128 px
    pixels[128:, :128] = 0
    place = north_up(0.25) @ rasterio.Affine.rotation(20)
    path = write_geotiff(tmp_path / "a.tif", pixels, place, nodata=0)
    table = classifier.classify(path, out=tmp_path / "grid.tif")
    assert boxes_of(table)[:3].tolist() == [[0, 0, 128, 128], [128, 0, 256, 128], [256, 0, 300, 128]]
    with rasterio.open(tmp_path / "grid.tif") as grid:
        assert grid.read(1).tolist() == [[1, 2, 2], [0, 1, 1]]
        assert grid.index(*(place @ (200, 130))) == (1, 1)
        assert (grid.crs.to_epsg(), grid.nodata, grid.tags()["CLASS_2"]) == (32617, 0, "red")
    classifier.classify(path, out=tmp_path / "grid.gpkg")
    assert pyogrio.read_info(tmp_path / "grid.gpkg")["features"] == 5
    assert (len(classifier.classify(path, grid=False)), len(classifier.classify(pixels))) == (1, 1)


def test_a_raster_with_no_data_has_no_cells_and_keeps_the_others_in_step(classifier, tmp_path):
    blank = write_geotiff(tmp_path / "blank.tif", np.zeros((200, 200, 3), np.uint8), nodata=0)
    table = classifier.classify({"a": blank, "b": paint(9, 9, [(0, 0, 9, 9)]), "c": blank})
    assert (table["image"].to_pylist(), table["label"].to_pylist()) == (["b"], ["red"])


def test_a_grid_never_replaces_its_own_raster(classifier, scene, tmp_path):
    (tmp_path / "link").symlink_to(scene.parent)
    with pytest.raises(boxless.BoxlessError, match="is an input"):
        classifier.classify(scene, out=tmp_path / "link" / scene.name)


def test_a_moved_classifier_draws_its_evidence_with_the_same_labels(tmp_path, scene):
    params = apply_overrides(
        SceneParams(), ["backbone.name=test_vit", "backbone.weights=random", "model.size=64"]
    )
    saved(tmp_path / "model", params, ("a", "b"), SceneNet(params, 2).state_dict())
    model = boxless.load(shutil.move(tmp_path / "model", tmp_path / "moved"))
    images = {"tile": paint(64, 64, [(5, 5, 30, 30)]), "scene": scene}
    plain, drawn = model.classify(images), model.classify(images, draw=tmp_path / "pictures")
    np.testing.assert_allclose(drawn["score"].to_numpy(), plain["score"].to_numpy(), atol=1e-2)
    assert len(drawn) == 1 + 7 * 3
    assert cv2.imread(tmp_path / "pictures" / "scene.jpg").shape == (180, 400, 3)
    assert cv2.imread(tmp_path / "pictures" / "tile.jpg").shape[1] == 640  # regions beside the heatmap


def test_a_folder_that_holds_its_own_pictures_is_searched_as_before(model, scene):
    first = model.detect(scene.parent, draw=scene.parent / "pictures")
    assert model.detect(scene.parent, draw=scene.parent / "pictures") == first
    assert model.detect(scene.parent) == first


def test_a_folder_that_holds_its_own_grid_is_labelled_as_before(classifier, scene):
    first = classifier.classify(scene.parent, out=scene.parent / "grid.tif")
    assert classifier.classify(scene.parent, out=scene.parent / "grid.tif") == first
    with pytest.raises(BoxlessError, match="is an input"):
        classifier.classify(scene.parent, out=scene)
