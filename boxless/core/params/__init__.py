"""The schema of params.yaml, one file per part of the product."""

from boxless.core.params.detection import DetectParams
from boxless.core.params.scenes import SceneParams

Params = DetectParams | SceneParams

__all__ = ["DetectParams", "Params", "SceneParams"]
