"""Fixed linear views of frozen features, fitted on a sample of cells."""

import torch
from torch import Tensor, nn


class Projection(nn.Module):
    """The first principal components, half whitened, with an overall deviation of 1."""

    mean: Tensor
    basis: Tensor

    def __init__(self, channels: int, components: int) -> None:
        super().__init__()
        self.channels = min(channels, components)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("basis", torch.eye(channels, self.channels))

    def fit(self, cells: Tensor) -> None:
        """`cells` is [N, D]."""
        variances, axes = torch.linalg.eigh(torch.cov(cells.T.double(), correction=0))
        variances = variances.flip(0)[: self.channels]
        variances = variances.clamp(min=1e-6 * float(variances[0]) + 1e-12)  # flat images span no axis
        basis = axes.flip(1)[:, : self.channels] * variances**-0.25 / variances.sqrt().mean().sqrt()
        self.mean.copy_(cells.mean(0))
        self.basis.copy_(basis)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) @ self.basis
