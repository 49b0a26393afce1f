"""Parameters of where the boxes that supervise a stage come from: the heatmap, seeds and pseudo-labels."""

from typing import Annotated

from pydantic import Field

from boxless.core.params.common import Section, Share
from boxless.core.params.schedule import Schedule


class HeatmapParams(Section):
    seed: int = Field(0, ge=0)
    """Seed of the heatmap alone, so that another `seed` reruns no segmenter."""
    top_k: int = Field(12, ge=1)
    """A tag's logit is the mean of this many hottest cells."""
    first_top_k: int = Field(50, ge=1)
    """The same in the first sixth of training, so that more cells get a chance."""
    guidance: float = Field(0.5, ge=0)
    """The pull toward cells that stand out from their surround. At 0 a class may learn its setting."""
    schedule: Schedule = Schedule(
        epochs=12,
        min_steps=400,
        batch=16,
        lr=3e-3,
        shape="constant",
        warmup=0,
        weight_decay=2,
        bias_lr_factor=16,
    )


class SeedParams(Section):
    segmenter: str | None = "facebook/sam2.1-hiera-tiny"
    """A SAM 2 model's name or folder. With `null`, seeds snap to proposals."""
    sides: tuple[Annotated[int, Field(ge=224, le=1024, multiple_of=32)], ...] = Field((448,), min_length=1)
    """The segmenter sees each window at each of these sides. A larger one parts small neighbours."""
    prompts: int = Field(24, ge=1)
    """The most points per class and window at which the segmenter is asked for masks."""
    keep: Share = 0.5
    """Seeds score at least this share of the best of their class in their image."""
    margin: float = Field(0.1, ge=0, le=1)
    """A mask's box grows on each side by this share of its size, because people draw boxes loosely."""
    shape_power: float = Field(0.35, ge=0, le=4)
    """How strongly masks of their class's usual size and shape are preferred to parts and groups."""


class PseudoParams(Section):
    gamma: Share = 0.9
    """Detections that score higher become pseudo-labels."""
    confirm: Share = 0.3
    """A seed stays a label if a detection that scores higher lies on it. Each tag keeps at least its best."""
