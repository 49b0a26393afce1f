"""The parameter form of the Prefect UI."""

from typing import Literal

from pydantic import Field

from boxless.core.params import Params, SceneParams
from boxless.core.params.common import Section
from boxless.core.params.load import apply_overrides

DETECTOR_ONLY = ("stages", "gamma", "scale")


class Overrides(Section):
    seed: int | None = Field(None, ge=0)
    """Seed of the training."""
    epochs: float | None = Field(None, gt=0)
    """Passes over the training images, in every stage."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak rate, in every stage."""
    stages: int | None = Field(None, ge=1, le=99)
    """How many PLMS stages."""
    gamma: float | None = Field(None, ge=0, le=1)
    """Detections that score higher become pseudo-labels."""
    scale: float | None = Field(None, ge=0.05, le=8)
    """Enlargement of every image."""
    precision: Literal["auto", "float32", "bf16"] | None = None
    """`auto` takes bf16 only where the hardware has it."""
    others: list[str] = Field(default=[])
    """Any other parameter, as key=value, such as predict.nms=0.4."""

    def settings(self, params: Params) -> list[str]:
        """The filled fields as `--set` takes them. They are only ever parsed as YAML values."""
        schedule = self._schedule_key(params)
        values = {
            "seed": self.seed,
            "stages": self.stages,
            f"{schedule}.epochs": self.epochs,
            f"{schedule}.lr": self.learning_rate,
            "pseudo.gamma": self.gamma,
            "scale": self.scale,
            "runtime.precision": self.precision,
        }
        return [*(f"{key}={value}" for key, value in values.items() if value is not None), *self.others]

    def _schedule_key(self, params: Params) -> str:
        changed = params if params.task == "detect" else apply_overrides(params, self.others)  # the head, say
        if not isinstance(changed, SceneParams):
            return "stages.*.schedule"
        return "moments.schedule" if changed.model.head == "moments" else "schedule"
