"""Augmentation of a whole batch of square scenes at once, on the device that holds them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from boxless.core.params.scenes import SceneAugmentParams
from boxless.core.records import Floats


def random_warps(count: int, params: SceneAugmentParams, rng: np.random.Generator) -> Floats:
    """[N, 2, 3] affine maps from a view to its image, both spanning -1 to 1."""
    least, most = np.log(sorted(params.zoom))
    extent = np.exp(-rng.uniform(least, most, (count, 1, 1)))
    angle = np.radians(rng.uniform(-params.degrees, params.degrees, count))
    angle += params.turns * rng.integers(4, size=count) * np.pi / 2
    rotation = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], 1).reshape(-1, 2, 2)
    mirror = 1 - 2 * params.flips * rng.integers(2, size=(count, 1, 2))
    shift = rng.uniform(-1, 1, (count, 2, 1)) * (1 - extent)
    return np.concatenate([rotation * mirror * extent, shift], axis=2).astype(np.float32)


def warp(images: Tensor, warps: Tensor, size: int) -> Tensor:
    """[N, 3, H, W] -> [N, 3, size, size] float. What lies beyond the edge is a mirror image."""
    with torch.autocast(images.device.type, enabled=False):  # bf16 cannot address single pixels
        grid = functional.affine_grid(warps, [len(images), 3, size, size], align_corners=False)
        return functional.grid_sample(images.float(), grid, padding_mode="reflection", align_corners=False)


def jitter(images: Tensor, strength: float) -> Tensor:
    """Scale each image's saturation, contrast and brightness by up to 1 ± `strength`."""
    if not strength:
        return images
    saturation, contrast, brightness = images.new_empty(3, len(images), 1, 1, 1).uniform_(
        1 - strength, 1 + strength
    )
    images = images.mean(1, keepdim=True).lerp(images, saturation)
    images = images.mean((1, 2, 3), keepdim=True).lerp(images, contrast)
    return torch.clamp(images * brightness, 0, 255)
