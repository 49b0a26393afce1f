import io
import json
import shutil

import pytest

from boxless.cli import main
from boxless.core.errors import DatasetError
from boxless.core.params.data import DataParams
from boxless.data.checks import check_data
from tests.data.files import pictures, write


@pytest.fixture
def check(monkeypatch, capsys, tmp_path):
    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["boxless", "check", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    pictures(tmp_path, *(f"{index}.png" for index in range(30)))
    return run


def test_json_counts_images_and_tags(check, tmp_path):
    write(tmp_path / "tags.csv", "image,tags,split\n0,ship;tank,train\n1,,train\n2,ship,test\n")
    write(tmp_path / "project/params.yaml", "seed: 7\ndata: {source: ../tags.csv}\n")
    for source in ("tags.csv", ".", "project/params.yaml"):
        code, out, _ = check(source, "--json")
        summary = json.loads(out)
        assert (code, summary["images"], summary["negatives"], summary["unlisted"]) == (0, 3, 1, 27)
        assert summary["tags"] == {"ship": 2, "tank": 1}
        assert summary["splits"]["test"] == {"images": 1, "tags": {"ship": 1}}
    assert summary["params"]["seed"] == 7


def test_what_will_hurt_comes_with_a_remedy(check, tmp_path):
    shutil.copy(tmp_path / "0.png", tmp_path / "29.png")
    lines = [f"{index},harbor;ship,train" for index in range(22)]
    lines += ["22,harbour,train", "23,harbor ship,train", "29,harbor;ship;whale,test"]
    write(tmp_path / "tags.csv", "\n".join(["image,tags,split", *lines]))
    write(tmp_path / "boxes.csv", "image,label,x1,y1,x2,y2\n0,boat,1,1,9,9\n")
    code, out, _ = check("tags.csv", "--boxes", "boxes.csv")
    assert code == 0
    for expected in (
        "25 images, 40 x 30 px",
        "'harbor' and 'ship' always occur together",
        "'harbour' has only 1 training image(s); tag at least 20, or correct it if it means 'harbor'",
        "'harbor ship' is read as one class",
        "'whale' has no training image",
        "different splits, which inflates the score; keep one of each (0.png = 29.png)",
        "classes that no tag names (boat)",
        "the median object is 8 px long",
    ):
        assert expected in out


def test_problems_of_the_data_and_the_boxes_come_in_one_go(check, tmp_path):
    write(tmp_path / "tags.csv", "image,tags\ngone,ship\n0,ship\n")
    write(tmp_path / "boxes.csv", "image,label,x1,y1,x2,y2\n0,ship,1,1,nine,9\n")
    code, out, errors = check("tags.csv", "--boxes", "boxes.csv", "--set", "data.bands=[4,2,1]", "--json")
    assert (code, out) == (2, "")
    for expected in ("tags.csv:2: no image 'gone'", "boxes.csv:2: x2 is 'nine'", "0.png: has 3 band(s)"):
        assert expected in errors
    assert "one band, or three" in check("tags.csv", "--set", "data.bands=[1,2]")[2]


def test_a_dataset_too_small_to_train_is_described_but_not_trained(check, tmp_path):
    write(tmp_path / "tags.csv", "image,tags\n0,ship\n")
    code, out, _ = check("tags.csv")
    assert (code, "training cannot start" in out) == (0, True)
    with pytest.raises(DatasetError, match="training cannot start"):
        check_data(DataParams(source="tags.csv"))


@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_any_class_name_prints_on_an_ascii_terminal(check, tmp_path, monkeypatch, flags):
    write(tmp_path / "tags.csv", "image,tags\n0,船\n")
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert check("tags.csv", *flags)[0] == 0
    assert b"\\u8239" in terminal.buffer.getvalue()
