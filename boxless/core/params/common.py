"""Parameter sections that detectors and classifiers share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)


class RuntimeParams(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes CUDA where it is present."""
    precision: Literal["auto", "float32", "bf16"] = "auto"
    """`auto` takes bf16 only where the hardware has it."""
    ranks: int = Field(1, ge=1, le=64)
    """Training processes, one per GPU."""
