"""Where the data is and how it is read. Relative paths start at the project folder."""

from pydantic import Field, PositiveInt, field_validator

from boxless.core.params.common import Section


class DataParams(Section):
    source: str = "data"
    """A tags table or a dataset folder."""
    boxes: str | None = None
    """Annotated boxes, used only for scoring. By default those of a dataset folder."""
    anchors: str | None = None
    """A few boxes or points that are given to training on purpose."""
    proposals: str | None = None
    """Existing proposals (`.mat` or Parquet) to use in place of selective search."""
    bands: tuple[PositiveInt, ...] | None = None
    """The red, green and blue bands, or one grey band, counted from 1."""
    val_share: float = Field(0.15, gt=0, le=0.9)
    """The share of images held out when the data has no split of its own."""
    split_seed: int = Field(0, ge=0)
    """Seed of that split."""

    @field_validator("bands")
    @classmethod
    def _grey_or_colour(cls, bands: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if bands is not None and len(bands) not in (1, 3):
            raise ValueError("list one band, or three as red, green and blue, such as [3, 2, 1]")
        return bands
