import json
import shutil

import numpy as np
import pytest

from boxless.core.errors import DatasetError
from boxless.core.records import Detections, Radiometry
from boxless.data.datasets import dataset_files, is_class_folders
from boxless.data.exports import Labelled, write_dataset
from boxless.data.maps import Frame
from boxless.data.names import flat_stems
from boxless.data.readers.lines import NWPU_CLASSES
from boxless.data.tables import boxes_of
from boxless.data.truth import read_truth
from tests.data.files import pictures, problems, read, rows, splits_of, tags_of, voc, write

# Each layout holds a training image with a ship at pixel edges (10, 6, 30, 24), and an empty test image.
SHIP = voc(("ship", 11, 7, 30, 24))
HRSC = "<HRSC_Image><HRSC_Objects>{}</HRSC_Objects></HRSC_Image>"
HRSC_SHIP = HRSC.format(
    "<HRSC_Object><Class_ID>100000013</Class_ID><box_xmin>10</box_xmin><box_ymin>6</box_ymin>"
    "<box_xmax>30</box_xmax><box_ymax>24</box_ymax></HRSC_Object>"
)


def coco(*annotations):
    images = [{"id": 0, "file_name": "1.jpg", "width": None}]
    return json.dumps(
        {"images": images, "annotations": annotations, "categories": [{"id": 0, "name": "ship"}]}
    )


LAYOUTS = {
    "VOC": (
        ["JPEGImages/1.jpg", "JPEGImages/2.jpg", "SegmentationClass/1.png"],
        {
            "Annotations/1.xml": SHIP,
            "Annotations/2.xml": voc(),
            "ImageSets/Main/trainval.txt": "1\r\n",
            "ImageSets/Main/val.txt": "1\n",
            "ImageSets/Main/ship_test.txt": "2 -1\n",
            "ImageSets/Main/test.txt": "2",
        },
    ),
    "VOC, as DIOR": (
        ["JPEGImages-trainval/1.jpg", "JPEGImages-test/2.jpg"],
        {
            "Annotations/Horizontal Bounding Boxes/1.xml": SHIP,
            "Annotations/Horizontal Bounding Boxes/2.xml": voc(),
            "Annotations/Oriented Bounding Boxes/1.xml": voc(("other", 1, 1, 5, 5)),
            "ImageSets/Main/train.txt": "",
            "ImageSets/Main/val.txt": "1",
            "ImageSets/Main/test.txt": "2",
        },
    ),
    "HRSC2016": (
        ["Train/AllImages/1.bmp", "Test/AllImages/2.bmp", "FullDataSet/AllImages/1.bmp"],
        {
            "Train/Annotations/1.xml": HRSC_SHIP,
            "Test/Annotations/2.xml": HRSC.format(""),
            "FullDataSet/Annotations/1.xml": HRSC_SHIP,
            "Train/sysdata.xml": "<HRSC_Dataset/>",
        },
    ),
    "NWPU v1": (
        ["positive image set/1.jpg", "positive image set/2.jpg"],
        {
            "ground truth/1.txt": "( 11,  7),(30,24),2 \r\n\r\n",
            "ground truth/2.txt": "",
            "readme.txt": "(x1,y1),(x2,y2),a",
            "trainval.txt": "1",
            "test.txt": "2",
        },
    ),
    "DOTA": (
        ["train/images/1.png", "test/images/2.png"],
        {
            "train/labelTxt/1.txt": "imagesource:GF\r\ngsd:null\r\n20 6 30 15 20 24 10 15 ship 0\r\n",
            "test/labelTxt/2.txt": "",
        },
    ),
    "YOLO": (
        ["train/images/1.jpg", "test/images/1.jpg"],
        {"train/labels/1.txt": "1 .5 .5 .5 .6", "test/labels/1.txt": "", "data.yaml": "names: [no, ship]"},
    ),
    "YOLO, with polygons": (
        ["images/train/1.tif.jpg", "images/test/2.jpg"],
        {"labels/train/1.tif.txt": "0 .25 .2 .75 .2 .5 .8", "labels/test/2.txt": "", "classes.txt": "ship\n"},
    ),
    "COCO": (
        ["train2017/1.jpg", "test2017/1.jpg"],
        {
            "annotations/instances_train2017.json": coco(
                {"image_id": 0, "category_id": "0", "bbox": [10, 6, 20, 18]}
            ),
            "annotations/instances_test2017.json": coco(),
            "annotations/captions_train2017.json": coco({"image_id": 0, "caption": "a ship"}),
        },
    ),
}


def build(folder, layout):
    images, texts = LAYOUTS[layout]
    pictures(folder, *images)
    for name, text in texts.items():
        write(folder / name, text)
    return images[:2]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_tags_boxes_and_split(tmp_path, layout):
    ship, empty = build(tmp_path, layout)
    dataset, truth = read(tmp_path), read_truth(tmp_path)
    assert dataset.layout == layout.partition(",")[0]
    assert tags_of(dataset) == {ship: ["ship"], empty: []}
    assert splits_of(dataset) == truth.splits == {ship: "train", empty: "test"}
    assert set(rows(truth)) == {(ship, "ship", 10, 6, 30, 24, False), (empty, *[None] * 6)}
    assert dataset.notes == []
    assert not is_class_folders(tmp_path)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_watched_files_are_all_that_reading_needs(tmp_path, layout):
    build(tmp_path / "all", layout)
    root, files = dataset_files(tmp_path / "all")
    for file in files:
        write(tmp_path / "copy" / file.relative_to(root), file.read_bytes())
    assert rows(read_truth(tmp_path / "copy")) == rows(read_truth(root))
    assert splits_of(read(tmp_path / "copy")) == splits_of(read(root))


def test_nwpu_negatives_share_numbers_with_positives_but_not_their_split(tmp_path):
    build(tmp_path, "NWPU v1")
    pictures(tmp_path, "negative image set/1.jpg", "negative image set/2.jpg")
    dataset = read(tmp_path)
    assert [(sample.tags, sample.split) for sample in dataset.samples] == [
        *[((), "train")] * 2,
        (("ship",), "train"),
        ((), "test"),
    ]


def test_images_with_no_annotation_or_in_no_list_are_left_out_and_counted(tmp_path):
    build(tmp_path, "VOC")
    pictures(tmp_path, "JPEGImages/3.jpg", "JPEGImages/4.jpg")
    write(tmp_path / "Annotations/4.xml", SHIP)
    dataset = read(tmp_path)
    assert len(dataset.samples) == 2
    assert dataset.unlisted == ["JPEGImages/3.jpg"]
    assert any("in no split list" in note and "4.xml" in note for note in dataset.notes)
    assert tmp_path / "Annotations/4.xml" in dataset_files(tmp_path)[1]


def test_class_folders(tmp_path):
    names = ["x/Images/train/it's $a;b/1.JPG", "x/Images/train/sea/deep/1.jpg", "x/Images/val/sea/1.jpg"]
    pictures(tmp_path, *names, "x/runs/first/picture.png")
    write(tmp_path / "x/runs/first/dvc.yaml", "")
    dataset = read(tmp_path)
    assert is_class_folders(tmp_path)
    assert [(*sample.tags, sample.split) for sample in dataset.samples] == [
        ("it's $a;b", "train"),
        ("sea", "train"),
        ("sea", "val"),
    ]
    assert "nothing that tags them" in problems(tmp_path / "x/Images/train/sea")[0]


@pytest.mark.parametrize("above", ["", "Images/", "train/"])
def test_a_class_folder_with_no_image_is_named(tmp_path, above):
    pictures(tmp_path, *(f"{above}sea/{number}.jpg" for number in range(3)))
    (tmp_path / above / "forest").mkdir()
    assert f"{tmp_path / above / 'forest'} has none" in problems(tmp_path)[0]

    pictures(tmp_path, *(f"{above}town/deep/{number}.jpg" for number in range(3)))
    for stray in ("river/Thumbs.db", ".git/HEAD", "__MACOSX/._1.jpg", "project/dvc.yaml"):
        write(tmp_path / above / stray, "")
    dataset = read(tmp_path)
    assert dataset.classes == ["sea", "town"]
    assert dataset.notes == [
        f"class folders left out, having no image: 2 (first: {tmp_path / above / 'forest'})"
    ]


@pytest.mark.parametrize(
    ("folders", "classes", "unlisted"),
    [
        (["train/sea", "train/town", "val/sea", "docs/figures"], ["sea", "town"], 3),
        (["train/fast", "train/slow", "ship"], ["ship", "train"], 0),
    ],
)
def test_pictures_beside_the_splits_do_not_turn_them_into_classes(tmp_path, folders, classes, unlisted):
    pictures(tmp_path, *(f"{folder}/{number}.jpg" for folder in folders for number in range(3)))
    dataset = read(tmp_path)
    assert (dataset.classes, len(dataset.unlisted)) == (classes, unlisted)


def test_flaws_are_repaired_and_counted(tmp_path):
    build(tmp_path, "VOC")
    good, over, flat, off = (
        ("ship", 0, 1, 8, 8),
        ("ship", 50, 21, 31, 35, 1),
        ("a", 5, 5, 5, 9),
        ("b", 60, 1, 70, 9),
    )
    write(tmp_path / "Annotations/1.xml", voc(good, good, over, flat, off, size=(800, 800)))
    truth, dataset = read_truth(tmp_path), read(tmp_path)
    assert [row[1:] for row in rows(truth)[:-1]] == [
        ("ship", 0, 0, 8, 8, False),
        ("ship", 30, 20, 40, 30, True),
    ]
    assert dataset.samples[0].tags == ("ship",)
    for note, flaw in zip(dataset.notes, ("size", "duplicate", "partly", "no area", "wholly"), strict=True):
        assert flaw in note
        assert ": 1 (first:" in note


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_xml_entities_are_not_expanded(tmp_path, encoding):
    build(tmp_path, "VOC")
    text = '<!DOCTYPE annotation [<!ENTITY s "ship">]>' + SHIP.replace("ship", "&s;")
    write(tmp_path / "Annotations/1.xml", text.encode(encoding))
    assert "entities" in problems(tmp_path)[0]


@pytest.mark.parametrize(
    ("layout", "name", "text", "cause"),
    [
        ("VOC", "Annotations/1.xml", SHIP[:-9], "1.xml: malformed XML"),
        ("VOC", "Annotations/1.xml", "", "1.xml: malformed XML"),
        ("VOC", "Annotations/1.xml", SHIP.replace("11", "nan"), "object 1: <xmin> is 'nan'"),
        ("DOTA", "train/labelTxt/9.txt", "", "9.txt: no image '9'"),
        ("VOC", "Annotations (old)/1.xml", SHIP, "both annotate JPEGImages/1.jpg"),
        ("VOC", "JPEGImages/1.png", "", "JPEGImages/1.jpg or JPEGImages/1.png"),
        ("VOC", "ImageSets/Main/test.txt", "1\n2", "listed for test and train"),
        ("NWPU v1", "ground truth/1.txt", "\n(1,1),(5,5),11", "1.txt:2:"),
        ("DOTA", "train/labelTxt/1.txt", "1 2 3 ship", "1.txt:1:"),
        ("YOLO", "train/labels/1.txt", "1 20 15 20 18", "look like pixels"),
        ("YOLO", "train/labels/1.txt", "2 .5 .5 .1 .1", "class 2 is not among"),
        ("COCO", "annotations/instances_test2017.json", coco()[:-3], "malformed JSON"),
        ("COCO", "annotations/instances_test2017.json", coco({"image_id": 5}), "annotations[0]: image_id 5"),
        (
            "COCO",
            "annotations/instances_test2017.json",
            coco({"image_id": 0, "category_id": 0}),
            "bbox is None",
        ),
    ],
)
def test_bad_annotations_are_named(tmp_path, layout, name, text, cause):
    build(tmp_path, layout)
    write(tmp_path / name, text)
    assert any(cause in problem for problem in problems(tmp_path))


def test_truth_needs_no_images_except_for_yolo(tmp_path):
    for layout in ("VOC", "YOLO"):
        for name in build(tmp_path / layout, layout):
            (tmp_path / layout / name).unlink()
    truth = read_truth(tmp_path / "VOC", {"tiles/1.tif": (40, 30)})
    assert (rows(truth), truth.splits) == (
        [("tiles/1.tif", "ship", 10, 6, 30, 24, False)],
        {"tiles/1.tif": "train"},
    )
    assert sorted(read_truth(tmp_path / "VOC").splits.values()) == ["test", "train"]
    assert rows(read_truth(tmp_path / "YOLO", {"train/1.jpg": (80, 60)}))[0][2:6] == (20, 12, 60, 48)
    with pytest.raises(DatasetError, match="need their image"):
        read_truth(tmp_path / "YOLO")


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
def test_exports_are_read_back(tmp_path, layout):
    pictures(tmp_path, "my tile.jpg", "b.png")
    found = Detections(np.float32([[0, 6, 30, 24]]), np.float32([0.9]), np.array([1]))
    images = [
        Labelled(flat_stems([name])[name], tmp_path / name, Frame(40, 30), each)
        for name, each in (("my tile.jpg", found), ("b.png", Detections.empty()))
    ]
    write_dataset(images, ["ship", "storage tank"], Radiometry(), layout, tmp_path / "out")
    empty, tank = rows(read_truth(tmp_path / "out", {"my tile.jpg": (40, 30), "b.png": (40, 30)}))
    assert (empty[:2], tank[:2]) == (("b.png", None), ("my tile.jpg", "storage tank"))
    assert tank[2:6] == pytest.approx((0, 6, 30, 24), abs=1e-3)
    assert sorted(splits_of(read(tmp_path / "out")).values()) == ["train", "val"]


@pytest.mark.real
def test_nwpu_scenes_read_the_same_as_yolo(real_data, tmp_path):
    scenes = real_data / "nwpu-scenes"
    shutil.copytree(real_data / "samples/yolo/labels", tmp_path / "labels")
    for label in (tmp_path / "labels").iterdir():
        name = f"{label.stem}.jpg"
        write(tmp_path / "images" / name, (scenes / "positive image set" / name).read_bytes())
    write(tmp_path / "classes.txt", "\n".join(NWPU_CLASSES))
    yolo, nwpu = read(tmp_path), read(scenes)
    assert len(yolo.samples) == 13
    for name, tags in tags_of(yolo).items():
        assert tags == tags_of(nwpu)[name.replace("images", "positive image set")]
    ours, theirs = read_truth(tmp_path).table, read_truth(scenes, yolo.sizes).table
    assert ours.select(["image", "label"]) == theirs.select(["image", "label"])
    assert np.abs(boxes_of(ours) - boxes_of(theirs)).max() <= 1.001
    assert list(splits_of(nwpu).values()).count("test") == len((scenes / "test.txt").read_text().split())
