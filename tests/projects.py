"""The smallest projects that still go through every step."""

from boxless.core.params import DetectParams
from boxless.core.params.load import apply_overrides

TINY = [
    "backbone.name=test_vit",
    "backbone.weights=random",
    "seeds.segmenter=null",
    "proposals.thresholds=[200]",
    "heatmap.schedule.steps=40",
    "model.hidden=32",
    "stages.*.schedule.steps=30",
    "pseudo.gamma=0.05",
    "runtime.device=cpu",
]


def tiny_params(data, *overrides):
    """For a folder that `write_demo` wrote."""
    params = DetectParams(data={"source": str(data / "tags.csv"), "boxes": str(data / "boxes.csv")})
    return apply_overrides(params, [*TINY, *overrides])
