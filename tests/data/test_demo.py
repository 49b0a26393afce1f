from boxless.data.demo import CLASSES, is_demo, write_demo
from boxless.data.tables import boxes_of
from boxless.data.truth import read_truth
from tests.data.files import pictures, read, tags_of


def test_the_demo_is_seeded_and_its_tags_agree_with_its_boxes(tmp_path):
    for name, seed in (("a", 0), ("again", 0), ("other", 1)):
        write_demo(tmp_path / name, 10, seed, size=160)
    first, again, other = (read(tmp_path / name / "tags.csv") for name in ("a", "again", "other"))
    digests = [[sample.header.digest for sample in each.samples] for each in (first, again, other)]
    assert digests[0] == digests[1] != digests[2]
    assert first.classes == sorted(CLASSES)
    pictures(tmp_path, "real.jpg")
    assert is_demo(first.samples[0].path)
    assert not is_demo(tmp_path / "real.jpg")
    assert [] in tags_of(first).values()
    assert tags_of(first) == tags_of(read(tmp_path / "a/boxes.csv"))
    table = read_truth(tmp_path / "a").table
    boxes = boxes_of(table.filter(table["label"].is_valid()))
    longer = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    assert 25 <= longer.min() < longer.max() <= 72


def test_the_georeferenced_demo(tmp_path, monkeypatch):
    monkeypatch.setattr("boxless.data.demo.SCENE_SIDE", 300)
    write_demo(tmp_path, 6, size=128, geotiff=True)
    dataset = read(tmp_path / "tags.csv")
    assert {sample.header.gsd for sample in dataset.samples} == {0.5}
    assert is_demo(dataset.samples[0].path)
    assert dataset.notes == []
    assert (tmp_path / "scene.tif").is_file()
