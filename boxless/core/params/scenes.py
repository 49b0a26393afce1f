"""Parameters of a scene classifier. The defaults fine-tune DWSL; the `scenes` preset changes a few."""

from typing import Annotated, Literal

from pydantic import Field

from boxless.core.params.backbone import BackboneParams
from boxless.core.params.common import RuntimeParams, Section, Share
from boxless.core.params.data import DataParams
from boxless.core.params.schedule import Schedule

Side = Annotated[int, Field(ge=32, le=2048)]
Zoom = Annotated[float, Field(ge=0.25, le=4)]


class SceneModelParams(Section):
    head: Literal["dwsl", "baseline", "moments"] = "dwsl"
    """`dwsl` pools class heatmaps; `baseline` is the plain network. `moments` tunes no block, and
    reads the `moments` section in place of `augment` and `schedule`."""
    size: Side = 224
    """Every image is resized to this square; for a transformer, to the nearest whole number of patches."""
    k: int = Field(32, ge=1)
    """How many of a heatmap's highest cells count and are drawn. A smaller map gives all that it has."""
    m: int = Field(32, ge=0)
    """How many of its lowest cells count."""
    average: bool = True
    """Take those cells' mean in place of the paper's sum."""
    context: int = Field(0, ge=0)
    """Channels of a 7 x 7 convolution before the heatmaps, as the paper adds to VGG16; 0 for none."""
    dampening: float = Field(1, ge=1)
    """Divides the gradient into the backbone. Adam cancels that: see `schedule.backbone_lr_factor`."""


class SceneAugmentParams(Section):
    zoom: tuple[Zoom, Zoom] = (1, 1.3)
    """The range of enlargements before a random crop."""
    flips: bool = True
    """Mirror at random, left to right and top to bottom."""
    turns: bool = True
    """Quarter turns at random."""
    degrees: float = Field(0, ge=0, le=180)
    """The largest further rotation."""
    jitter: Share = 0
    """The largest change of brightness, contrast and saturation."""
    patches: float = Field(0.33, gt=0, le=1)
    """The share of an image's patches that a transformer sees in a step. Time falls in proportion."""
    smoothing: float = Field(0.1, ge=0, lt=1)
    """Label smoothing."""


class MomentParams(Section):
    schedule: Schedule = Schedule(epochs=20, min_steps=500, batch=32, lr=0.07, weight_decay=0)
    smoothing: float = Field(0.1, ge=0, lt=1)
    """Label smoothing."""


class ScenePredictParams(Section):
    views: int = Field(2, ge=1, le=8)
    """How many of an image's eight flips and turns are averaged."""


class BankParams(Section):
    sizes: tuple[Side, ...] = ()
    """The object bank: an SVM on the class scores at these sizes and at `model.size`. Empty for none."""
    cost: float = Field(1, gt=0)
    """The SVM's C."""


class FinishParams(Section):
    share: Share = 0.15
    """Without a test split, the scored model trains on with `val` too, for this share of its steps."""
    lr_factor: float = Field(0.3, gt=0, le=1)
    """The peak rate of those steps over `schedule.lr`."""


class SceneParams(Section):
    task: Literal["classify"] = "classify"
    seed: int = Field(0, ge=0)
    """Seed of the first weights, the order of the images and the augmentation."""
    data: DataParams = DataParams()
    runtime: RuntimeParams = RuntimeParams()
    backbone: BackboneParams = BackboneParams(tuned_blocks=12)
    model: SceneModelParams = SceneModelParams()
    augment: SceneAugmentParams = SceneAugmentParams()
    schedule: Schedule = Schedule(
        epochs=12, min_steps=200, batch=16, lr=1e-3, backbone_lr_factor=0.06, layer_decay=0.85, max_gradient=1
    )
    moments: MomentParams = MomentParams()
    predict: ScenePredictParams = ScenePredictParams()
    bank: BankParams = BankParams()
    finish: FinishParams = FinishParams()
    groups: dict[str, tuple[str, ...]] = Field(default={})
    """Named groups of classes, each reported with its own accuracy."""
