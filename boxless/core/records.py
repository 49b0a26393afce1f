"""Typed records passed between layers.

Boxes are float32 `x1, y1, x2, y2` pixel edges from the top-left corner, so width is `x2 - x1`.
Shapes name R proposals, N detections and C classes; background, where present, is column C.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Pixels = NDArray[np.uint8]  # [H, W, 3] RGB


@dataclass(frozen=True)
class Detections:
    """Scored boxes of one image: detections, seeds or pseudo-labels."""

    boxes: Floats  # [N, 4]
    scores: Floats  # [N]
    labels: Ints  # [N] class indices

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def join(cls, parts: list[Detections]) -> Self:
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows], self.labels[rows])


class Radiometry(BaseModel, frozen=True, extra="forbid"):
    """How a dataset's stored values become 8-bit RGB. Fitted once and kept in the model."""

    dtype: str = "uint8"
    bands: tuple[int, ...] | None = None  # 1-based; None follows the colour interpretation
    low: tuple[float, float, float] = (0, 0, 0)  # the stored values that map to 0
    high: tuple[float, float, float] = (255, 255, 255)  # and to 255
