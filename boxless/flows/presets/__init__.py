"""Presets: each YAML file here holds the values that differ from the schema's defaults."""

from pathlib import Path

from boxless.core.errors import BoxlessError
from boxless.core.params import Params
from boxless.core.params.load import read_params

FOLDER = Path(__file__).parent


def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.yaml"))


def load_preset(name: str) -> Params:
    if name not in preset_names():
        raise BoxlessError(f"unknown preset {name!r}; choose from {', '.join(preset_names())}")
    return read_params(FOLDER / f"{name}.yaml")
