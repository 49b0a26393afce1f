import os

import pytest

from boxless.core.files import file_digest
from boxless.core.params import DetectParams
from boxless.tasks.guard import InputEdited
from boxless.tasks.per_image import SHARD, STORE, ShardDone, per_image
from boxless.tasks.project import Image, Project
from boxless.tasks.shared import Shared


@pytest.fixture
def images(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(8)]
    for path in paths:
        path.write_text(path.stem)
    return [Image(path.name, path, file_digest(path), 1, 1, None) for path in paths]


def double(root, images, key=0, threads=1, before=lambda image: None):
    """The results, and the names of the images that had to be computed."""
    computed = []

    def compute(image, path):
        computed.append(image.name)
        path.write_text("half")
        before(image)
        path.write_text(image.path.read_text() * 2)

    try:
        paths = per_image(Project(root, DetectParams()), "double", images, key, compute, ".txt", threads)
    except ShardDone:
        paths = []
    return [path.read_text() for path in paths], sorted(computed)


@pytest.mark.parametrize("threads", [1, 3])
def test_only_new_images_and_new_keys_are_computed(tmp_path, images, threads):
    assert double(tmp_path, images[:2], threads=threads) == (["00", "11"], ["0.png", "1.png"])
    assert double(tmp_path, images[2::-1], threads=threads) == (["22", "11", "00"], ["2.png"])
    assert double(tmp_path, images[:2], key=lambda image: int(image.name == "1.png"))[1] == ["1.png"]


def test_a_failure_keeps_finished_images_and_no_half_one(tmp_path, images, capsys):
    with pytest.raises(ZeroDivisionError):
        double(tmp_path, images[:4], before=lambda image: 1 / (image.name != "2.png"))
    assert sorted(path.read_text() for path in (tmp_path / STORE / "double").iterdir()) == ["00", "11"]
    assert double(tmp_path, images[:4])[1] == ["2.png", "3.png"]
    assert "resuming with 2 from" in capsys.readouterr().err


@pytest.mark.parametrize("moment", ["before", "during"])
def test_an_edited_image_is_never_stored_under_its_old_digest(tmp_path, images, moment):
    def edit(image):
        image.path.write_text("edited")

    if moment == "before":
        edit(images[0])
    with pytest.raises(InputEdited, match=r"0\.png changed"):
        double(tmp_path, images[:1], before=edit)
    assert not list((tmp_path / STORE).rglob("*.txt"))


def test_shards_split_the_work_and_meet_on_shared_storage(tmp_path, images, monkeypatch):
    monkeypatch.setattr(os, "environ", os.environ | Shared(str(tmp_path / "shared")).environment())
    shares = []
    for shard in ("1/2", "2/2"):
        monkeypatch.setenv(SHARD, shard)
        shares.append(double(tmp_path / shard[0], images)[1])
    assert all(shares)
    assert sorted(shares[0] + shares[1]) == [image.name for image in images]
    monkeypatch.delenv(SHARD)
    assert double(tmp_path / "third", images) == ([str(number) * 2 for number in range(8)], [])
