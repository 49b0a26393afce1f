"""Object detection and scene classification for aerial imagery, trained from image-level tags."""

from typing import TYPE_CHECKING

from boxless.api import load, train
from boxless.core.errors import BoxlessError

__all__ = ["BoxlessError", "Model", "load", "train"]

if TYPE_CHECKING:
    from boxless.inference.model import Model
else:

    def __getattr__(name: str) -> object:
        if name != "Model":
            raise AttributeError(f"module 'boxless' has no attribute {name!r}")
        from boxless.inference.model import Model  # imports torch

        return Model
