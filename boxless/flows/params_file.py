"""Writing params.yaml, with each field's docstring as its comment."""

import io
import json
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from ruamel.yaml import YAML

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.core.params.load import read_params

NULL = "tag:yaml.org,2002:null"
HEADER = "# Edit a value, then `boxless run` or `dvc repro`: only the steps that read it run again.\n"


def params_text(params: Params) -> str:
    return HEADER + "\n".join(_lines(params, "", comments=True)) + "\n"


def _lines(section: BaseModel, indent: str, comments: bool) -> Iterator[str]:
    plain = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if not indent:
            yield ""
        if comments:
            yield from (f"{indent}# {line}" for line in textwrap.wrap(field.description or "", 100))
        if isinstance(value, BaseModel):
            yield f"{indent}{name}:"
            yield from _lines(value, indent + "  ", comments)
        elif isinstance(value, dict) and value and all(isinstance(v, BaseModel) for v in value.values()):
            yield f"{indent}{name}:"
            for position, (key, stage) in enumerate(value.items()):
                yield f'{indent}  "{key}":'
                yield from _lines(stage, indent + "    ", comments=position == 0)
        else:
            yield f"{indent}{name}: {json.dumps(plain[name], ensure_ascii=False)}"  # JSON is YAML


def update_params(path: Path, params: Params) -> None:
    """Make the file say `params`, keeping its comments. DVC needs every key to be present."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(type(None), lambda self, _: self.represent_scalar(NULL, "null"))
    document = yaml.load(path.read_bytes()) or {}
    if _update(document, params.model_dump(mode="json")):
        text = io.StringIO()
        yaml.dump(document, text)
        write_text(text.getvalue(), path)


def _update(document: dict[str, Any], values: dict[str, Any]) -> bool:
    changed = False
    for key in document.keys() - values.keys():
        del document[key]
        changed = True
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            changed |= _update(document[key], value)
        elif key not in document or document[key] != value:
            document[key] = value
            changed = True
    return changed


def differences(path: Path, params: Params) -> list[str]:
    """`key: old -> new` for each value of the file that `params` would change."""
    old, new = (dict(_leaves(each.model_dump(mode="json"))) for each in (read_params(path), params))
    return [f"{key}: {old[key]} -> {new[key]}" for key in old if key in new and old[key] != new[key]]


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        yield from _leaves(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
