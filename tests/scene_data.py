"""Class folders in which a small coloured square on noise decides the class."""

import cv2
import numpy as np

from boxless.core.params.load import apply_overrides
from boxless.flows.presets import load_preset

COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
TINY = [
    "backbone={name: test_vgg, weights: random}",
    "model={size: 64, k: 1, m: 1}",
    "augment={zoom: [1, 1], degrees: 0}",
    "schedule={steps: 80, batch: 8, lr: 0.01, backbone_lr_factor: 0.3}",
    "runtime={device: cpu, precision: float32}",
]
TINY_MOMENTS = [
    "backbone={name: test_vit, weights: random}",
    "model.size=96",
    "moments.schedule.steps=40",
    "runtime.precision=float32",
]


def planted(colour, rng, width=64, height=64):
    """An image and the box of its square, which spans a quarter of each side."""
    pixels = rng.integers(90, 160, (height, width, 3), dtype=np.uint8)
    x, y = rng.integers(width * 3 // 4), rng.integers(height * 3 // 4)
    pixels[y : y + height // 4, x : x + width // 4] = colour
    return pixels, np.array([x, y, x + width // 4, y + height // 4])


def write_classes(folder, counts=(12, 12, 12)):
    """The images are of mixed sizes and shapes."""
    rng = np.random.default_rng(0)
    for (name, colour), count in zip(COLOURS.items(), counts, strict=True):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            pixels, _ = planted(colour, rng, *rng.integers(40, 120, 2))
            cv2.imwrite(str(folder / name / f"{index}.png"), pixels[..., ::-1])
    return folder


def tiny_params(*overrides):
    return apply_overrides(load_preset("dwsl-dinov2"), [*TINY, *overrides])
