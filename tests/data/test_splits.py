from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from boxless.data.findings import Findings
from boxless.data.headers import Footprint, Header
from boxless.data.neighbours import touching_pairs
from boxless.data.samples import Sample
from boxless.data.splits import hold_out
from tests.data.files import geotiff, pictures, read, splits_of, write


def sample(name, tags=("ship",), group=None, at=None, digest=None):
    place = Footprint("utm", (*at, at[0] + 1, at[1] + 1)) if at else None
    return Sample(
        str(name), Path(), Header(digest or str(name), 8, 8, 3, "uint8", None, place), tags, "", group
    )


def val_of(samples, seed=0, findings=None):
    return hold_out(samples, 0.2, seed, findings or Findings())


@pytest.mark.parametrize("seed", range(30))
def test_every_class_trains_and_groups_stay_whole(seed):
    rng = np.random.default_rng(seed)
    samples = [
        sample(index, tuple(f"c{c}" for c in range(8) if rng.random() < 0.5**c / 2), f"g{rng.integers(25)}")
        for index in range(60)
    ]
    val = val_of(samples, seed)
    train = [each for each in samples if each.name not in val]
    assert 0 < len(val) < 30
    assert {tag for each in train for tag in each.tags} == {tag for each in samples for tag in each.tags}
    assert not {each.group for each in train} & {each.group for each in samples if each.name in val}


def test_the_seed_decides_and_a_corrected_tag_moves_nothing():
    samples = [sample(index, ("ship",) if index % 2 else ("tank",)) for index in range(100)]
    val = val_of(samples)
    assert len(val) == 20
    assert val != val_of(samples, seed=1)
    for index in range(100):
        assert val_of([replace(s, tags=()) if s is samples[index] else s for s in samples]) == val
    assert len(val ^ val_of([*samples, sample("new"), sample("newer")])) <= 4


def test_a_rare_class_is_on_both_sides_and_copies_on_one():
    samples = [sample(index, digest=str(index // 2)) for index in range(40)]
    samples += [sample("rare1", ("rare",)), sample("rare2", ("rare",)), sample("no1", ()), sample("no2", ())]
    for seed in range(20):
        val = val_of(samples, seed)
        assert ("rare1" in val) != ("rare2" in val)
        assert ("no1" in val) != ("no2" in val)
        assert all((str(index) in val) == (str(index + 1) in val) for index in range(0, 40, 2))


def test_two_areas_are_not_cut():
    samples = [
        sample(f"{area}/{x}", at=(100 * area + x, 0)) for area, n in enumerate((30, 20)) for x in range(n)
    ]
    assert val_of(samples) == {f"1/{x}" for x in range(20)}


def test_one_area_gives_up_a_strip_and_says_so():
    findings = Findings()
    val = val_of([sample(f"{x}/{y}", at=(x, y)) for x in range(20) for y in range(5)], findings=findings)
    columns = sorted({int(name.split("/")[0]) for name in val})
    assert (len(val), columns[-1] - columns[0]) == (20, 3)
    assert "border training tiles" in findings.notes[0]


def test_touching_pairs_match_a_comparison_of_all_pairs():
    rng = np.random.default_rng(0)
    corners, sides = rng.uniform(-40, 40, (150, 2)), rng.choice([1, 3, 30], (150, 1), p=[0.7, 0.28, 0.02])
    low, high = corners - 0.01 * sides, corners + 1.01 * sides
    expected = {
        (a, b) for a, b in combinations(range(150), 2) if ((low[a] <= high[b]) & (low[b] <= high[a])).all()
    }
    footprints = [Footprint("utm", (*at, *(at + side))) for at, side in zip(corners, sides, strict=True)]
    elsewhere = Footprint("other", footprints[0].bounds)
    assert set(map(tuple, touching_pairs([*footprints, None, elsewhere]).T.tolist())) == expected


def test_neighbouring_geotiffs_share_a_split(tmp_path):
    for index in range(12):
        values = np.full((1, 8, 8), index, np.uint8)
        geotiff(tmp_path / f"{index:02}.tif", values, west=500_000 + 100 * (index // 2) + 4 * (index % 2))
    table = write(
        tmp_path / "tags.csv", "image,tags\n" + "".join(f"{index:02},ship\n" for index in range(12))
    )
    for seed in range(3):
        splits = list(splits_of(read(table, split_seed=seed)).values())
        assert splits[::2] == splits[1::2]
        assert splits.count("val") == 2


def test_a_table_of_only_train_rows_still_holds_some_out(tmp_path):
    pictures(tmp_path, *(f"{index}.png" for index in range(8)))
    lines = "".join(f"{index},ship,train,{index // 2}\n" for index in range(8))
    splits = list(splits_of(read(write(tmp_path / "t.csv", "image,tags,split,group\n" + lines))).values())
    assert splits[::2] == splits[1::2]
    assert splits.count("val") == 2
