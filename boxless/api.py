"""The Python API. Its imports are lazy, so that `import boxless` is instant."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

lazy from boxless.flows.create import init_project
lazy from boxless.flows.run import run_project
lazy from boxless.inference.inputs import PathLike
lazy from boxless.inference.model import Device, Model


def load(model: PathLike, device: Device = "auto") -> Model:
    """Read a model folder, or the one inside a project. Needs no network, Prefect or DVC."""
    return Model(model, device)


def train(
    data: PathLike,
    out: PathLike,
    *,
    preset: str | None = None,
    boxes: PathLike | None = None,
    params: Mapping[str, object] | None = None,
) -> Model:
    """Do what `boxless train` does, and return the model.

    `params` holds what `--set` would, such as `{"scale": 2, "pseudo.gamma": 0.6}`.
    """
    values = (params or {}).items()
    overrides = [f"{key}={json.dumps(value, ensure_ascii=False, default=os.fspath)}" for key, value in values]
    root, truth = Path(out).expanduser(), None if boxes is None else Path(boxes).expanduser()
    init_project(Path(data).expanduser(), root, preset, truth, overrides)
    run_project(root)
    return load(root / "model")
