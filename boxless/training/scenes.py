"""Fit a scene network to labelled images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from boxless.core.params import SceneParams
from boxless.core.records import Pixels
from boxless.models.device import Compute
from boxless.models.dwsl import SceneNet
from boxless.models.views import squares
from boxless.training.scene_augment import jitter, random_warps, warp
from boxless.training.trainer import Step, fit

CACHE_BYTES = 2**30  # of decoded images


@dataclass(frozen=True)
class Scene:
    name: str
    label: int
    read: Callable[[], Pixels]


@dataclass(frozen=True)
class _Batch:
    names: list[str]
    images: Tensor  # [N, 3, S, S] uint8
    warps: Tensor  # [N, 2, 3]
    labels: Tensor  # [N]


def fit_scenes(
    net: SceneNet, scenes: Sequence[Scene], params: SceneParams, name: str, checkpoints: Path | None
) -> list[dict[str, float]]:
    compute, augment, size = Compute.choose(params.runtime), params.augment, net.size
    stored_side = round(size * max(1, *augment.zoom))  # enough detail for the closest view

    @lru_cache(CACHE_BYTES // (3 * stored_side**2))
    def stored(scene: Scene) -> Tensor:
        return squares([scene.read()], stored_side, net.cubic)

    def load(items: list[int], rng: np.random.Generator) -> _Batch:
        chosen = [scenes[item] for item in items]
        return _Batch(
            [scene.name for scene in chosen],
            torch.cat([stored(scene) for scene in chosen]),
            torch.from_numpy(random_warps(len(chosen), augment, rng)),
            torch.tensor([scene.label for scene in chosen]),
        )

    def loss(batch: _Batch, progress: float) -> Step:
        images, warps, labels = (
            each.to(compute.device, non_blocking=True) for each in (batch.images, batch.warps, batch.labels)
        )
        scores = net(jitter(warp(images, warps, size), augment.jitter), augment.patches)
        return Step(
            {"log_loss": cross_entropy(scores, labels, label_smoothing=augment.smoothing)}, {}, batch.names
        )

    return fit(
        net,
        load,
        loss,
        count=len(scenes),
        schedule=params.schedule,
        seed=params.seed,
        compute=compute,
        name=name,
        checkpoints=checkpoints,
    )
