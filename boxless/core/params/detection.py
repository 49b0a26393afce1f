"""Parameters of a detector. The defaults are the `fast` preset."""

from typing import Literal, Self

from pydantic import Field, model_validator

from boxless.core.params.backbone import BackboneParams
from boxless.core.params.common import RuntimeParams, Section, Share
from boxless.core.params.data import DataParams
from boxless.core.params.paper import IprParams, PbclParams
from boxless.core.params.proposals import ProposalParams
from boxless.core.params.schedule import Schedule
from boxless.core.params.seeds import HeatmapParams, PseudoParams, SeedParams

START = "start"  # the predecessor of the first stage: the heatmap's weights and its seeds


class FeatureParams(Section):
    zoom: float = Field(1.12, ge=0.25, le=4)
    """Enlargement of the image for a frozen backbone alone."""
    window: int = Field(448, ge=32, le=2048)
    """The largest square that a frozen backbone sees at once, after `zoom`."""
    components: int | None = Field(96, ge=1)
    """The heads see this many principal components of frozen features; `null` keeps all channels."""


class ModelParams(Section):
    mil: Literal["heatmap", "wsddn"] = "heatmap"
    """The branch that learns from tags."""
    bins: int = Field(3, ge=1, le=14)
    """A box is pooled into this many bins a side."""
    hidden: int = Field(256, ge=1)
    """The width of the two layers before the heads."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The share of pooled features dropped in training."""
    samples: int = Field(96, ge=1)
    """Proposals drawn from each image in a step."""


class StageParams(Section):
    after: str
    """The stage whose weights and pseudo-labels this one starts from; `start` for the first."""
    schedule: Schedule = Schedule(min_steps=600)
    weak: bool = True
    """Flips, and scales where the backbone is tuned."""
    strong: bool = False
    """Quarter turns, mosaic and colour jitter."""


class PredictParams(Section):
    nms: Share = 0.3
    """A box that overlaps a better one of its class by more than this IoU is dropped."""
    max_boxes: int = Field(100, ge=1)
    """The most detections for each area of `features.window` squared."""


class DetectParams(Section):
    task: Literal["detect"] = "detect"
    seed: int = Field(0, ge=0)
    """Seed of the first weights, the order of the images and the augmentation."""
    scale: float = Field(1, ge=0.05, le=8)
    """Enlargement of every image. Raise it for objects under about 20 px."""
    data: DataParams = DataParams()
    runtime: RuntimeParams = RuntimeParams()
    proposals: ProposalParams = ProposalParams()
    backbone: BackboneParams = BackboneParams()
    features: FeatureParams = FeatureParams()
    heatmap: HeatmapParams = HeatmapParams()
    seeds: SeedParams = SeedParams()
    model: ModelParams = ModelParams()
    ipr: IprParams = IprParams()
    pbcl: PbclParams = PbclParams()
    stages: dict[str, StageParams] = Field(
        default={
            "1": StageParams(after=START),
            "2": StageParams(after="1", strong=True),
            "3": StageParams(after="2", strong=True),
        }
    )
    """The PLMS stages under quoted names, in order."""
    last_stage: str = "3"
    """The stage that becomes the model: the last of `stages`."""
    pseudo: PseudoParams = PseudoParams()
    predict: PredictParams = PredictParams()

    @model_validator(mode="after")
    def _stages_form_a_chain(self) -> Self:
        before = START
        for name, stage in self.stages.items():
            if not (name.isascii() and name.isalnum()) or name == START:
                raise ValueError(f"stages: name {name!r} with letters and digits only, and not {START!r}")
            if stage.after != before:
                raise ValueError(f"stages.{name}.after must be {before!r}, the stage listed before it")
            before = name
        if before == START:
            raise ValueError("stages: list at least one")
        if self.last_stage != before:
            raise ValueError(f"last_stage must be {before!r}, the last of stages")
        return self
