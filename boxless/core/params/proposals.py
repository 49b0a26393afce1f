"""Parameters of selective search."""

from typing import Annotated

from pydantic import Field

from boxless.core.params.common import Section


class ProposalParams(Section):
    thresholds: tuple[Annotated[float, Field(gt=0, le=1e6)], ...] = Field((100, 300), min_length=1)
    """The first segmentation's k values; each gives one hierarchy per colour space and strategy."""
    min_segment: int = Field(50, ge=1, le=1_000_000)
    """The least area of a first segment, in pixels."""
    min_side: int = Field(16, ge=1)
    """Boxes with a shorter side are dropped."""
    max_count: int | None = Field(None, ge=1)
    """Keep only this many of an image's best boxes."""
    seed: int = Field(0, ge=0)
    """Seed of the ranking."""
