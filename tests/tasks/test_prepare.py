import json
import shutil

import numpy as np
import pytest

from boxless.core.errors import DatasetError
from boxless.core.params import DetectParams
from boxless.data.tables import TRUTH, read_table
from boxless.tasks import prepare, truth
from boxless.tasks.project import Project
from tests.data.files import geotiff, pictures, write

TAGS = "image,tags,split\na,ship;storage tank,train\nb,ship,train\nc,,val\nd,ship,val\n"
BOXES = "image,label,x1,y1,x2,y2\n"


@pytest.fixture
def root(tmp_path):
    pictures(tmp_path / "first/data", *(f"{name}.jpg" for name in "abcd"))
    write(tmp_path / "first/data/tags.csv", TAGS)
    return tmp_path / "first"


def prepared(root, **data):
    project = Project(root, DetectParams(data={"source": "data/tags.csv", **data}))
    prepare.run(project)
    truth.run(project)
    return {path.stem: path.read_bytes() for path in project.artifact().iterdir()}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def stored(root, name):
    return [
        tuple(row.values())[:6] for row in read_table(root / f"artifacts/{name}.parquet", TRUTH).to_pylist()
    ]


def test_each_edit_changes_only_its_own_artifact(root):
    before = prepared(root)
    assert stored(root, "truth") == stored(root, "anchors") == []
    assert prepared(shutil.copytree(root, root.parent / "moved")) == before
    write(root / "boxes.csv", BOXES + "d,ship,1,2,3,4\n")
    assert changed(before, prepared(root, boxes="boxes.csv")) == {"truth"}
    write(root / "data/tags.csv", TAGS.replace("b,ship", "b,"))
    assert changed(before, prepared(root)) == {"tags"}
    shutil.copy(root / "data/a.jpg", root / "data/b.jpg")
    assert changed(before, prepared(root)) == {"tags", "images"}


def test_truth_takes_the_names_of_the_data_and_scores_its_negatives(root):
    write(root / "boxes.csv", BOXES + "x/d.png,ship,1,2,3,4\na,Storage_Tank,5,6,70,8\nelse,ship,1,1,2,2\n")
    prepared(root, boxes="boxes.csv")
    assert stored(root, "truth") == [
        ("a.jpg", "storage tank", 5, 6, 40, 8),
        ("c.jpg", *[None] * 5),
        ("d.jpg", "ship", 1, 2, 3, 4),
    ]
    write(root / "boxes.csv", BOXES + "else,ship,1,1,2,2\n")
    with pytest.raises(DatasetError, match="annotates none"):
        prepared(root, boxes="boxes.csv")


@pytest.mark.parametrize(
    "text",
    [
        "image,label,x,y\na,Ship,5,6\nd,ship,1,2\n",
        BOXES + "a,ship,5,6,5,6\n",
        BOXES + "a,ship,5,6,,\n",
    ],
)
def test_anchors_are_points_or_boxes_on_training_images(root, text):
    write(root / "anchors.csv", text)
    prepared(root, anchors="anchors.csv")
    assert stored(root, "anchors") == [("a.jpg", "ship", 5, 6, 5, 6)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a,whale,1,2,3,4", "unknown class 'whale'"),
        ("b,storage tank,1,2,3,4", "lacks that tag"),
        ("z,ship,1,2,3,4", "not in the data"),
        ("d,ship,1,2,3,4", "no box or point on a training image"),
        ("a,ship,.1,.2,.3,.4", "give pixels"),
        ("a,,1,2,3,4", "no label"),
        ('a,ship,"1,234",2,3,4', "x1 is '1,234'"),
    ],
)
def test_bad_anchors_are_refused(root, row, cause):
    write(root / "anchors.csv", BOXES + row)
    with pytest.raises(DatasetError, match=cause):
        prepared(root, anchors="anchors.csv")


def test_the_stretch_ignores_nodata_and_survives_a_few_more_images(tmp_path):
    rng, fitted = np.random.default_rng(0), []
    for index in range(44):
        values = rng.normal(1000 + rng.uniform(-200, 200), 150, (1, 24, 24)).astype(np.uint16)
        values[:, :6] = 65535
        geotiff(tmp_path / f"data/{index}.tif", values, west=1000 * index, nodata=65535)
    for count in (40, 44):
        write(
            tmp_path / "data/tags.csv", "image,tags\n" + "".join(f"{index},ship\n" for index in range(count))
        )
        fitted.append(prepared(tmp_path)["radiometry"])
    assert fitted[0] == fitted[1]
    radiometry = Project(tmp_path, DetectParams()).radiometry
    assert radiometry.dtype == "uint16"
    assert 300 < radiometry.low[0] < 700 < 1300 < radiometry.high[0] < 1700


def test_images_beside_a_linked_folder_are_found(tmp_path):
    pictures(tmp_path / "coco", "images/a.jpg", "images/b.jpg")
    document = {
        "images": [{"id": name, "file_name": f"{name}.jpg"} for name in "ab"],
        "annotations": [{"image_id": name, "category_id": 1, "bbox": [1, 2, 3, 4]} for name in "ab"],
        "categories": [{"id": 1, "name": "ship"}],
    }
    file = write(tmp_path / "coco/annotations/all.json", json.dumps(document))
    (root := tmp_path / "project").mkdir()
    (root / "data").symlink_to(file.parent)
    for source in ("data/all.json", str(file)):
        prepared(root, source=source)
        assert [image.path.is_file() for image in Project(root, DetectParams()).images] == [True, True]
        assert stored(root, "truth")[0] == ("images/a.jpg", "ship", 1, 2, 4, 6)
