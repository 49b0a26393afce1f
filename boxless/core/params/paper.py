"""Parameters of the detection paper's IPR and PBCL modules. The defaults are the published values."""

from typing import Self

from pydantic import Field, model_validator

from boxless.core.params.common import Section, Share


class IprParams(Section):
    enabled: bool = False
    """Rebuild proposals from clusters in every step. PBCL uses the clusters even without this."""
    feature_term: bool = True
    """Count the cosine of two proposals' features in their similarity."""
    spatial_term: bool = True
    """Count their DIoU in it."""
    beta: float = Field(0.1, gt=0)
    """The weight of the spatial term beside the feature term. Alone it has weight 1."""
    tau: float = Field(0.9, ge=-2, le=2)
    """A proposal more similar than this to a centre joins its cluster."""
    psi: Share = 1e-5
    """A proposal that scores less starts no cluster."""
    candidates: int = Field(64, ge=1)
    """Only this many of a class's best proposals can start a cluster."""
    max_clusters: int = Field(8, ge=1)
    """The most clusters per tagged class."""
    upsample: int = Field(1, ge=1, le=8)
    """Enlargement of the map before it is thresholded, for edges finer than its cells."""
    min_cells: float = Field(2, gt=0)
    """Rebuilt proposals with a side of fewer cells of the feature map are dropped."""
    epsilon: float = Field(1, ge=0)
    """The weight of the losses over the rebuilt proposals."""

    @model_validator(mode="after")
    def _has_a_term(self) -> Self:
        if not (self.feature_term or self.spatial_term):
            raise ValueError("turn on at least one of ipr.feature_term and ipr.spatial_term")
        return self


class PbclParams(Section):
    enabled: bool = False
    """Add the contrastive loss between clustered proposals."""
    delta: float = Field(0.3, ge=-2, le=2)
    """A clustered proposal less similar than this to a centre can be its negative."""
    negatives: int = Field(10, ge=1)
    """The most negatives per cluster."""
    kappa: float = Field(0.07, gt=0)
    """The temperature."""
    weight: float = Field(0.1, ge=0)
    """The loss's weight, the paper's lambda."""
