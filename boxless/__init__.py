"""Object detection and scene classification for aerial imagery, trained from image-level tags."""

from boxless.api import load, train
from boxless.core.errors import BoxlessError
lazy from boxless.inference.model import Model

__all__ = ["BoxlessError", "Model", "load", "train"]
