"""Fit a moment network's linear layer to stored descriptions of labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from boxless.core.params import SceneParams
from boxless.models.device import Compute
from boxless.models.moments import MomentHead
from boxless.training.trainer import Step, fit

STANDARDISING_IMAGES = 1000


@dataclass(frozen=True)
class Described:
    name: str
    label: int
    path: Path


def read_descriptions(paths: Sequence[Path]) -> Tensor:
    """[N, F]"""
    return torch.from_numpy(np.stack([np.load(path) for path in paths])).float()


def fit_moments(
    head: MomentHead, scenes: Sequence[Described], params: SceneParams, name: str, checkpoints: Path | None
) -> list[dict[str, float]]:
    compute, sampled = Compute.choose(params.runtime), scenes[:: -(-len(scenes) // STANDARDISING_IMAGES)]
    head.standardise(read_descriptions([scene.path for scene in sampled]))

    def load(items: list[int], _: np.random.Generator) -> tuple[list[Described], Tensor]:
        return [scenes[item] for item in items], read_descriptions([scenes[item].path for item in items])

    def loss(batch: tuple[list[Described], Tensor], progress: float) -> Step:
        chosen, descriptions = batch
        labels = torch.tensor([scene.label for scene in chosen], device=compute.device)
        scores = head(descriptions.to(compute.device))
        terms = {"log_loss": cross_entropy(scores, labels, label_smoothing=params.moments.smoothing)}
        return Step(terms, {}, [scene.name for scene in chosen])

    return fit(
        head,
        load,
        loss,
        count=len(scenes),
        schedule=params.moments.schedule,
        seed=params.seed,
        compute=compute,
        name=name,
        checkpoints=checkpoints,
    )
