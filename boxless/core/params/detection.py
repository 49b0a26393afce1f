"""Parameters of a detector. Saved files may lack a key, so its default is what they meant."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from boxless.core.params.backbone import BackboneParams
from boxless.core.params.common import RuntimeParams, Section, Share
from boxless.core.params.data import DataParams
from boxless.core.params.paper import IprParams, PbclParams
from boxless.core.params.proposals import ProposalParams
from boxless.core.params.schedule import Schedule
from boxless.core.params.seeds import HeatmapParams, PseudoParams, SeedParams

START = "start"  # the predecessor of the first stage: the heatmap's weights and its seeds
LATER = Schedule(epochs=4, min_steps=300, lr=1.5e-3)
Side = Annotated[int, Field(ge=32, le=2000)]


class FeatureParams(Section):
    zoom: float = Field(1.12, ge=0.25, le=4)
    """Enlargement of the image for a frozen backbone alone."""
    window: int = Field(448, ge=32, le=2048)
    """The largest square that a frozen backbone sees at once, after `zoom`."""
    components: int | None = Field(192, ge=1)
    """The heads see this many principal components of frozen features; `null` keeps all channels."""


class ModelParams(Section):
    mil: Literal["heatmap", "wsddn", "contrast"] = "heatmap"
    """The branch that learns from tags. `contrast` is a linear WSDDN that subtracts a box's surround."""
    miner: Literal["seeds", "oicr", "pcl"] = "seeds"
    """What the heads take as objects: the seeds and pseudo-labels, or boxes mined in every step."""
    refinements: int = Field(1, ge=0, le=8)
    """The number of refinement heads. With 0 the MIL branch detects alone."""
    neck: tuple[Annotated[int, Field(ge=1, le=32)], ...] = (1, 2, 4)
    """The dilation of each 3 x 3 convolution that trains between the backbone and the pooling."""
    neck_width: int = Field(64, ge=1)
    """The channels of those convolutions."""
    pooling: Literal["average", "max"] = "average"
    """`average` also pools a ring round the box; `max` is Fast R-CNN's RoI pooling."""
    bins: int = Field(4, ge=1, le=14)
    """A box is pooled into this many bins a side."""
    trunk: Literal["mlp", "vgg"] = "mlp"
    """The two layers before the heads: new ones, or a VGG backbone's pretrained fc6 and fc7."""
    hidden: int = Field(256, ge=1)
    """The width of an `mlp` trunk."""
    dropout: float = Field(0, ge=0, lt=1)
    """The share dropped in training: of the map before an `mlp` trunk, or after fc6 and fc7."""
    samples: int = Field(128, ge=1)
    """Proposals drawn from each image in a step by the `seeds` miner. The others take all."""
    sizes: tuple[Side, ...] = ()
    """Shorter sides, drawn by `weak`, at which a tuned backbone trains. Empty keeps the image's."""
    ignore_iou: Share = 0.1
    """A proposal that overlaps every mined box less than this is not taken as background."""
    first_head_weight: float = Field(1, gt=0)
    """The weight of the first head's loss on mined boxes, whose scores are the MIL branch's small ones."""
    omega: float = Field(1, ge=0)
    """The weight of the pseudo-label loss beside that on mined boxes."""


class StageParams(Section):
    after: str
    """The stage whose weights and pseudo-labels this one starts from; `start` for the first."""
    schedule: Schedule = Schedule(min_steps=400)
    weak: bool = True
    """Flips, and `model.sizes` where the backbone is tuned."""
    strong: bool = True
    """Quarter turns, and mosaics and colour jitter where the backbone is tuned."""
    mosaics: bool = False
    """With `strong` and a frozen backbone, also train on cached, jittered mosaics of the images."""
    closeups: int = Field(0, ge=0)
    """Likewise up to this many mosaics of crops about seeds. Other miners get `mosaics` in their place."""


class PredictParams(Section):
    nms: Share = 0.3
    """A box that overlaps a better one of its class by more than this IoU is dropped."""
    soft: bool = False
    """Lower such a box's score instead: by half at that IoU, by more above it and by less below."""
    rescore: bool = False
    """Score each box again where the head has moved it, and take the geometric mean."""
    vote: Share = 0.5
    """A kept box moves to the mean, by score, of those that overlap it by more than this IoU. 1 is off."""
    max_boxes: int = Field(100, ge=1)
    """The most detections for each area of `features.window` squared."""
    least_score: Share = 0.005
    """Boxes that score less are dropped."""
    tag_power: float = Field(0.5, ge=0)
    """Scores are multiplied by the image's tag probability to this power."""
    flip: bool = True
    """Average the scores with those on the mirrored image."""
    sizes: tuple[Side, ...] = ()
    """Shorter sides over which a tuned backbone's scores are averaged. Empty keeps the image's."""
    proposals: Literal["original", "rebuilt"] = "original"
    """`rebuilt` detects from IPR's proposals alone."""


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
    ipr: IprParams = IprParams(enabled=True)
    pbcl: PbclParams = PbclParams()
    stages: dict[str, StageParams] = Field(
        default={
            "1": StageParams(after=START),
            "2": StageParams(after="1", mosaics=True, schedule=LATER),
            "3": StageParams(after="2", mosaics=True, schedule=LATER),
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

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        model, tuned = self.model, self.backbone.tuned_blocks > 0
        heatmap, vgg = model.mil == "heatmap", model.trunk == "vgg"
        clashes = {
            "model.mil `heatmap` needs cached features: set backbone.tuned_blocks to 0, or start from "
            "the preset paper-nwpu": heatmap and tuned,
            "model.miner `seeds` needs model.mil `heatmap`: set model.miner to oicr or pcl": (
                model.miner == "seeds" and not heatmap
            ),
            "model.mil `heatmap` needs model.refinements of at least 1": heatmap and not model.refinements,
            "model.trunk `vgg` needs a VGG backbone, model.pooling `max` and model.bins 7; otherwise "
            "set it to mlp": vgg
            and not ("vgg" in self.backbone.name and (model.pooling, model.bins) == ("max", 7)),
            "model.trunk `vgg` reads all channels: set features.components to null": (
                vgg and not tuned and self.features.components is not None
            ),
            "model.trunk `vgg` reads the backbone's own channels: set model.neck to []": vgg
            and bool(model.neck),
            "model.sizes and predict.sizes need a tuned backbone: set them to [], and size cached "
            "features with features.zoom": not tuned and bool(model.sizes or self.predict.sizes),
        }
        if found := [message for message, clash in clashes.items() if clash]:
            raise ValueError("; ".join(found))
        return self
