"""The heatmap step on made-up features, in which a tag comes with a setting and with two kinds of object."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from safetensors.torch import load_file

from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides
from boxless.data.tables import IMAGES, TAGS, TRUTH, write_table
from boxless.models.heatmap import HeatmapBranch
from boxless.tasks import heatmap
from boxless.tasks.features import read_features
from boxless.tasks.project import Project

PLACES = {"bold": np.s_[3:7, 3:7], "faint": np.s_[15:19, 3:7], "setting": np.s_[:, 14:]}
CHANNELS = 32
SHORT = ["heatmap.schedule.steps=60", "heatmap.schedule.lr=0.03", "heatmap.first_top_k=12"]


def hottest_place(root, anchor):
    rng, names, artifacts = np.random.default_rng(0), list("abcd"), root / "artifacts"
    (artifacts / "features").mkdir(parents=True)
    for name in names:
        features = rng.normal(0, 0.1, (24, 24, CHANNELS))
        for channel, (place, strength) in enumerate(zip(PLACES.values(), (4, 2, 2), strict=True)):
            features[place][..., channel] += strength * (name in "ab")
        np.save(artifacts / "features" / f"{name}.npy", features.astype(np.float16))
    write_table(
        pa.table([names] * 3 + [[24] * 4] * 2 + [[None] * 4], schema=IMAGES), artifacts / "images.parquet"
    )
    write_table(
        pa.table([names, ["train"] * 4, [["x"], ["x"], [], []]], schema=TAGS), artifacts / "tags.parquet"
    )
    rows = [dict(zip(("x1", "y1", "x2", "y2"), anchor, strict=True), image="a", label="x")] if anchor else []
    write_table(pa.Table.from_pylist(rows, TRUTH), artifacts / "anchors.parquet")
    project, branch = Project(root, apply_overrides(DetectParams(), SHORT)), HeatmapBranch(CHANNELS, 1)
    heatmap.run(project)
    saved = load_file(artifacts / "start" / "weights.safetensors")
    branch.load_state_dict({name: saved[f"heatmap.{name}"] for name in branch.state_dict()})
    heat = branch(read_features(project, project.images[1]))[0]
    return max(PLACES, key=lambda name: heat[PLACES[name]].mean().item())


@pytest.mark.parametrize(
    ("anchor", "expected"),
    [(None, "bold"), ((3, 15, 7, 19), "faint"), ((5, 17, 5, 17), "faint"), ((3, 3, 7, 7), "bold")],
)
def test_an_anchor_says_which_object_a_tag_means(tmp_path, anchor, expected):
    assert hottest_place(tmp_path, anchor) == expected


def test_large_maps_give_the_same_fit_without_being_held(tmp_path, monkeypatch):
    def fit(root):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            hottest_place(root, None)
        # The last is `hottest_place`'s own pass.
        return sizes.count(24 * 24 * CHANNELS) - 1, (
            root / "artifacts/start/weights.safetensors"
        ).read_bytes()

    held, expected = fit(tmp_path / "small")
    monkeypatch.setattr(heatmap, "KEPT_CELLS", 100)
    assert held > 0 and fit(tmp_path / "large") == (0, expected)
