"""Parameters of one phase of training."""

from typing import Literal

from pydantic import Field

from boxless.core.params.common import Section, Share


class Schedule(Section):
    optimizer: Literal["adamw", "adam", "sgd"] = "adamw"
    """The update rule."""
    epochs: float = Field(6, gt=0)
    """Passes over the training images."""
    min_steps: int = Field(1, ge=1)
    """Small datasets repeat until they reach this many steps."""
    steps: int | None = Field(None, ge=1)
    """A fixed number of steps, in place of `epochs`."""
    batch: int = Field(4, ge=1)
    """Images per step."""
    lr: float = Field(2e-3, gt=0)
    """The peak learning rate."""
    shape: Literal["cycle", "step", "constant"] = "cycle"
    """`cycle` warms up and follows a cosine; `step` drops tenfold at each of `drops`."""
    warmup: Share = 0.1
    """The share of the steps over which the rate rises."""
    drops: tuple[Share, ...] = (0.6,)
    """Where a `step` schedule drops, as shares of the steps."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """SGD's momentum."""
    weight_decay: float = Field(0.05, ge=0)
    """Decay of weights; biases have none."""
    bias_lr_factor: float = Field(1, gt=0)
    """Biases' rate over `lr`."""
    backbone_lr_factor: float = Field(1, gt=0)
    """The backbone's rate over `lr`."""
    layer_decay: float = Field(1, gt=0, le=1)
    """Each block of a transformer takes this share of the next one's rate."""
    max_gradient: float | None = Field(None, gt=0)
    """Gradients with a larger overall norm are scaled down to it."""
