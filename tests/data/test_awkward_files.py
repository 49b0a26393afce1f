"""Files that once were read wrongly without a word."""

import io
import os
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from boxless.core.errors import BoxlessError, DatasetError
from boxless.core.params.data import DataParams
from boxless.core.records import Detections, Radiometry
from boxless.data.checks import check_data
from boxless.data.exports import Labelled, write_dataset
from boxless.data.maps import Frame, refuse_foreign_layers
from boxless.data.names import flat_stems
from boxless.data.rasters import find_images, read_image
from boxless.data.results import write_results
from boxless.data.tables import detections_table
from boxless.data.truth import read_anchors
from boxless.inference.inputs import gather_inputs
from tests.data.files import geotiff, pictures, problems, read, splits_of, tags_of, write

NOISE = np.random.default_rng(0).integers(256, size=(96, 128, 3), dtype=np.uint8)
BOX = Detections(np.array([[2, 2, 20, 20]], np.float32), np.ones(1, np.float32), np.zeros(1, np.int64))
DAMAGE = {
    "zeros": lambda data: data[:3000] + bytes(300) + data[6000:],
    "hole": lambda data: data[:3000] + data[4000:],
    "noise": lambda data: data[:3000] + np.random.default_rng(0).bytes(2000) + data[5000:],
}


def jpeg(mode="RGB", **options):
    stream = io.BytesIO()
    Image.fromarray(NOISE).convert(mode).save(stream, "JPEG", **options)
    return stream.getvalue()


@pytest.fixture
def table(tmp_path):
    pictures(tmp_path, "1.jpg", "2.jpg", "3.jpg")
    return write(tmp_path / "tags.csv", "image,tags\n1,ship\n2,ship\n3,ship\n")


@pytest.mark.parametrize("with_world_file", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_jpeg_damaged_in_the_middle_is_named(tmp_path, damage, with_world_file):
    if with_world_file:
        write(tmp_path / "a.jgw", "1\n0\n0\n-1\n5\n5\n")
    with pytest.raises(DatasetError, match=r"a\.jpg.*damaged"):
        read_image(write(tmp_path / "a.jpg", DAMAGE[damage](jpeg())), Radiometry())


def test_a_tiff_damaged_in_the_middle_is_named(tmp_path):
    path = geotiff(tmp_path / "a.tif", NOISE.transpose(2, 0, 1), compress="deflate")
    data = path.read_bytes()
    with pytest.raises(DatasetError, match=r"a\.tif: cannot be read"):
        read_image(write(path, data[:9000] + bytes(9000) + data[18000:]), Radiometry())


def test_a_download_that_stopped_in_a_preallocated_file_fails_the_check(table):
    write(table.parent / "2.jpg", jpeg()[:3000] + bytes(20_000))
    (problem,) = problems(table)
    assert "2.jpg: cannot be read" in problem


def test_odd_but_whole_jpegs_are_read(tmp_path):
    padded = jpeg()[:-2] + bytes(20) + b"\xff\xd9"
    for data in (padded, jpeg() + b"trailer", jpeg("CMYK"), jpeg("L"), jpeg(progressive=True, subsampling=1)):
        expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"), int)
        assert np.abs(read_image(write(tmp_path / "a.jpg", data), Radiometry()) - expected).max() <= 2


def test_an_exif_rotation_is_counted_and_a_broken_one_ignored(table, tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write(tmp_path / "1.jpg", jpeg(exif=exif))
    broken = write(tmp_path / "2.jpg", jpeg(exif=b"Exif\0\0II*\0", dpi=(72, 72)))
    (note,) = read(table).notes
    assert "EXIF rotation" in note and note.endswith(f": 1 (first: {tmp_path / '1.jpg'})")
    write_dataset([Labelled("2", broken, Frame(128, 96), BOX)], ["ship"], Radiometry(), "voc", tmp_path / "o")
    assert (tmp_path / "o/JPEGImages/2.jpg").read_bytes() == broken.read_bytes()


def test_a_name_that_is_not_utf8_is_refused(tmp_path):
    pictures(tmp_path, "a/1.jpg", "b/1.jpg")
    name = os.fsdecode(b"a/caf\xe9")
    write(tmp_path / f"{name}.jpg", jpeg())
    geotiff(tmp_path / "2.tif", NOISE.transpose(2, 0, 1)).rename(tmp_path / f"{name}.tif")
    with pytest.raises(DatasetError) as caught:
        gather_inputs(tmp_path, None, None)
    for found in (problems(tmp_path), caught.value.problems):
        assert ["is not UTF-8" in problem for problem in found] == [True, True]


def test_images_of_another_format_are_counted(tmp_path, capsys):
    pictures(tmp_path, "a/1.jpg", "a/2.jpg", "b/1.jpg", "b/2.jpg", "b/3.gif")
    assert "3.gif" in read(tmp_path).notes[0]
    assert len(find_images([tmp_path])) == 4
    assert "3.gif" in capsys.readouterr().err


def test_detections_beside_the_images_are_not_taken_for_annotations(table, tmp_path):
    found, frames = detections_table({"1.jpg": BOX}, ["plane"]), {"1.jpg": Frame(40, 30)}
    write_results(found, frames, ["plane"], tmp_path / "found.json")
    assert tags_of(read(tmp_path)) == {name: ["ship"] for name in ("1.jpg", "2.jpg", "3.jpg")}


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
def test_an_export_is_read_only_when_it_is_named(table, tmp_path, layout):
    images = [Labelled(stem, tmp_path / f"{stem}.jpg", Frame(40, 30), BOX) for stem in "12"]
    write_dataset(images, ["plane"], Radiometry(), layout, tmp_path / "export")
    assert read(tmp_path).classes == ["ship"]
    assert list(find_images([tmp_path])) == ["1.jpg", "2.jpg", "3.jpg"]
    assert read(tmp_path / "export").classes == ["plane"]


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
@pytest.mark.parametrize(
    "names",
    [
        ("a/1.jpg", "b/1.jpg", "b/2.jpg"),
        ("a/1.jpg", "1.png", "a b/c/1.bmp"),
        ("train/1.jpg", "test site/1.jpg", "test site/2.jpg"),
        ("x.jpg", "x.png", "a__b.jpg"),
    ],
)
def test_a_corrected_export_returns_each_box_to_its_own_image(tmp_path, layout, names):
    pictures(tmp_path / "data", *names, "held.jpg")
    rows = "".join(f"{name},ship,train\n" for name in names)
    dataset = read(write(tmp_path / "data/tags.csv", f"image,tags,split\n{rows}held.jpg,ship,val\n"))
    stems, shifts = flat_stems(names), {name: shift for shift, name in enumerate(names)}
    images = [
        Labelled(stems[name], dataset.root / name, Frame(40, 30), replace(BOX, boxes=BOX.boxes + shift))
        for name, shift in shifts.items()
    ]
    write_dataset(images, ["ship"], Radiometry(), layout, tmp_path / "export")
    anchors = read_anchors(tmp_path / "export", dataset).table.to_pylist()
    assert {row["image"]: round(row["x1"]) - 2 for row in anchors} == shifts


def test_a_crowd_is_no_anchor(tmp_path):
    pictures(tmp_path, "1.jpg", "2.jpg")
    dataset = read(write(tmp_path / "tags.csv", "image,tags,split\n1.jpg,ship,train\n2.jpg,ship,val\n"))
    rows = "image,label,x1,y1,x2,y2,difficult\n1.jpg,ship,1,1,39,29,1\n1.jpg,ship,2,2,9,9,0\n"
    anchors = read_anchors(write(tmp_path / "few.csv", rows), dataset)
    assert anchors.table["x2"].to_pylist() == [9] and "crowds" in anchors.notes[0]


def test_a_split_under_another_heading_is_kept(table):
    write(table, "image,tags,fold\n1,ship,train\n2,ship,Test\n3,ship,test\n")
    assert splits_of(read(table)) == {"1.jpg": "train", "2.jpg": "test", "3.jpg": "test"}


def test_numbered_columns_of_tags_are_all_read(table):
    write(table, "image,tags,tags.1,Tags 3\n1,a,b,c\n2,a,b,c\n")
    assert read(table).classes == ["a", "b", "c"]


@pytest.mark.parametrize("group", ["north", "south"])
def test_a_group_on_both_sides_of_a_given_split_is_a_warning(table, group):
    write(table, f"image,tags,split,group\n1,a,train,north\n2,a,test,{group}\n")
    warnings = check_data(DataParams(source=str(table))).warnings
    assert any("'north' lie in both train and test" in each for each in warnings) == (group == "north")


def test_a_geopackage_that_is_being_edited_is_not_replaced(tmp_path):
    path = tmp_path / "found.gpkg"
    with closing(sqlite3.connect(path, isolation_level=None)) as editor:
        editor.execute("PRAGMA journal_mode=WAL")
        editor.execute("CREATE TABLE gpkg_contents AS SELECT 'boxless' AS table_name")
        with pytest.raises(BoxlessError, match="another program is editing"):
            refuse_foreign_layers(path)
    refuse_foreign_layers(path)
