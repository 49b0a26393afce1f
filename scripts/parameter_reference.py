"""Write docs/parameters.md from the parameters' schema: `python -m scripts.parameter_reference`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from boxless.core.params import SceneParams
from boxless.flows.presets import load_preset

PAGE = Path(__file__).parents[1] / "docs" / "parameters.md"
INTRODUCTION = """\
# Parameters

<!-- Generated from boxless/core/params by `python -m scripts.parameter_reference`. -->

A project keeps its parameters in `params.yaml`. Edit that file and `boxless run DIR`, or give
`--set key=value` to `init` or `train`. Unknown keys and values out of range are refused before any work.

| Setting | Effect |
|---|---|
| `--set pseudo.gamma=0.6` | one value; dots lead into sections |
| `--set 'data.bands=[3, 2, 1]'` | values are YAML |
| `--set stages=2` | keep the first two stages |
| `--set 'stages.*.schedule.epochs=3'` | one value in every stage |

The defaults below are those of the `fast` and `scenes` presets. Each preset is a file in
[boxless/flows/presets](../boxless/flows/presets). A key that it or a `params.yaml` leaves out has the
value below, except that what `fast.yaml` turns on is then off.
"""
LIMITS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
KINDS = {"integer": "integer", "number": "number", "string": "text", "boolean": "`true`, `false`"}


def page() -> str:
    lines = [INTRODUCTION]
    described: dict[type[BaseModel], tuple[str, BaseModel]] = {}
    for title, params in (("Detectors", load_preset("fast")), ("Scene classifiers", SceneParams())):
        lines += [f"## {title}\n", *_section(params, "", "", described)]
    return "\n".join(lines)


def _section(
    values: BaseModel, key: str, about: str, described: dict[type[BaseModel], tuple[str, BaseModel]]
) -> Iterator[str]:
    """A table of the section's own keys, then its subsections. A kind met before is only referred to."""
    if key:
        yield f"### `{key}`\n"
    if about:
        yield f"{about}\n"
    if earlier := described.get(type(values)):
        changes = ", ".join(_differences(values, earlier[1]))
        yield f"The keys and defaults of `{earlier[0]}` above{f', but for {changes}' if changes else ''}.\n"
        return
    described[type(values)] = key, values
    schema = type(values).model_json_schema()["properties"]
    rows, inner = [], []
    for name, field in type(values).model_fields.items():
        value, path = getattr(values, name), f"{key}.{name}".lstrip(".")
        about = " ".join((field.description or "").split())
        if isinstance(value, BaseModel):
            inner.append((value, path, about))
        elif name == "stages":
            first, *later = value.items()
            notes = [f'`"{stage}"` has {", ".join(_differences(each, first[1]))}.' for stage, each in later]
            inner.append((first[1], "stages.*", " ".join([about, "The defaults are the first's.", *notes])))
        else:
            cells = (f"`{name}`", f"`{_yaml(value)}`", _allowed(schema[name]), about.replace("|", r"\|"))
            rows.append(f"| {' | '.join(cells)} |")
    yield "\n".join(["| Key | Default | Values | Meaning |", "|---|---|---|---|", *rows, ""])
    for section in inner:
        yield from _section(*section, described)


def _differences(values: BaseModel, base: BaseModel, prefix: str = "") -> Iterator[str]:
    for name, value in values:
        if isinstance(value, BaseModel):
            yield from _differences(value, getattr(base, name), f"{prefix}{name}.")
        elif value != getattr(base, name):
            yield f"`{prefix}{name}: {_yaml(value)}`"


def _yaml(value: object) -> str:
    return value if isinstance(value, str) and not value.isdigit() else json.dumps(value)


def _allowed(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_allowed, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{_yaml(value)}`" for value in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return f"list: {_allowed(schema.get('items') or schema['prefixItems'][0])}"
    kind = {**KINDS, "null": "`null`", "object": "mapping"}[schema["type"]]
    limits = ", ".join(f"{sign} {schema[name]:g}" for name, sign in LIMITS.items() if name in schema)
    return f"{kind} {limits}".strip()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
