"""Parameters of a scene classifier."""

from typing import Literal

from pydantic import Field

from boxless.core.params.backbone import BackboneParams
from boxless.core.params.common import RuntimeParams, Section
from boxless.core.params.data import DataParams


class SceneParams(Section):
    task: Literal["classify"] = "classify"
    seed: int = Field(0, ge=0)
    """Seed of the first weights, the order of the images and the augmentation."""
    data: DataParams = DataParams()
    runtime: RuntimeParams = RuntimeParams()
    backbone: BackboneParams = BackboneParams()
