"""The smallest projects that still go through every step."""

from boxless.core.params.load import apply_overrides
from boxless.flows.presets import load_preset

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
    files = [f"data.source={data / 'tags.csv'}", f"data.boxes={data / 'boxes.csv'}"]
    return apply_overrides(load_preset("fast"), [*files, *TINY, *overrides])
