"""Proposal-based contrastive learning: a cluster's centre nears a member and leaves unlike proposals."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from boxless.core.params.paper import PbclParams
from boxless.core.records import Bools, Ints
from boxless.models.ipr import Clusters


@dataclass(frozen=True)
class Samples:
    """One row for each of the P clusters that have both a partner and a negative."""

    centres: Ints  # [P] proposal rows
    others: Ints  # [P, 1 + N]: the partner, then the negatives
    used: Bools  # [P, 1 + N]; false where a row has fewer negatives

    def __len__(self) -> int:
        return len(self.centres)


def draw_samples(clusters: Clusters, params: PbclParams, rng: np.random.Generator) -> Samples:
    """A random partner from each cluster, and Eq. 12's number of negatives from all clusters."""
    clustered = np.flatnonzero(clusters.members.any(axis=0))
    members = clusters.members[:, clustered]
    partners = members & (clustered != clusters.centres[:, None])
    negatives = (clusters.similarity[:, clustered] < params.delta) & ~members
    wanted = np.minimum(members.sum(axis=1), params.negatives)  # Eq. 12
    counts = np.minimum(wanted, negatives.sum(axis=1))
    kept = partners.any(axis=1) & (counts > 0)

    lots = rng.uniform(1, 2, members.shape)  # the highest lots win, and those not allowed hold 0
    partner = np.argsort(-lots * partners)[:, :1]
    drawn = np.argsort(-lots * negatives)[:, : counts.max(initial=0)]
    others = clustered[np.hstack([partner, drawn])]
    used = np.arange(others.shape[1]) <= counts[:, None]
    return Samples(clusters.centres[kept], others[kept], used[kept])


def contrastive_loss(similarities: Tensor, used: Tensor, cluster_count: int, kappa: float) -> Tensor:
    """Eq. 13 averaged as in Eq. 5, from each centre's `similarities` [P, 1 + N] to its samples."""
    logits = torch.where(used, similarities / kappa, -torch.inf)
    return -logits.log_softmax(dim=1)[:, 0].sum() / cluster_count
