"""Reading parameters from YAML and from `key=value` overrides, with errors that name the key."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams, Params, SceneParams
from boxless.core.params.detection import START

Values = dict[str, Any]
SCHEMAS: dict[str, type[Params]] = {"detect": DetectParams, "classify": SceneParams}


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-3 as text; DVC follows YAML 1.2, where it is a number.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), None)


def parse_yaml(text: str | bytes, place: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BoxlessError(f"{place}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, ValueError) as error:
        raise BoxlessError(f"{place}: not valid YAML in UTF-8: {error}") from error


def read_params(path: Path) -> Params:
    if not path.is_file():
        raise BoxlessError(f"{path}: no such file; `boxless init` writes a project that has one")
    return validate(parse_yaml(path.read_bytes(), str(path)) or {}, str(path))


def validate(values: Any, place: str) -> Params:
    """Lay `values` over the defaults of their task and check the result."""
    if not isinstance(values, dict):
        raise BoxlessError(f"{place}: expected `key: value` lines")
    schema = SCHEMAS.get(str(values.get("task", "detect")))
    if schema is None:
        raise BoxlessError(f"{place}: task is {values['task']!r}; use one of {', '.join(SCHEMAS)}")
    merged = _merge(schema().model_dump(mode="json"), values)
    if isinstance(stages := values.get("stages"), dict) and stages and schema is DetectParams:
        if bare := [name for name in stages if not isinstance(name, str)]:
            raise BoxlessError(f'{place}: stages.{bare[0]}: write it in quotes, "{bare[0]}", or DVC skips it')
        merged["last_stage"] = values.get("last_stage", list(stages)[-1])
    try:
        return schema.model_validate(_numbers_as_names(merged))
    except ValidationError as error:
        raise BoxlessError("\n".join(f"{place}: {_explain(e, schema)}" for e in error.errors())) from error


def apply_overrides(params: Params, overrides: Iterable[str]) -> Params:
    """Apply `a.b=1` settings in order.

    `stages=2` keeps that many stages, `last_stage=2` drops those after it, and
    `stages.*.schedule.lr=1e-3` sets a value in every stage.
    """
    values = params.model_dump(mode="json")
    for override in overrides:
        key, equals, text = override.partition("=")
        key = key.strip()
        if not (key and equals):
            raise BoxlessError(f"--set {override}: write it as key=value, such as seed=1")
        if key == "task":
            raise BoxlessError("--set task: the preset decides the task; choose it with --preset")
        _assign(values, key.split("."), _parse_value(key, text, type(params)), key)
        if key in ("stages", "last_stage") and isinstance(params, DetectParams):
            values["stages"] = _stage_list(values["stages"], None if key == "stages" else str(values[key]))
            values["last_stage"] = list(values["stages"])[-1]
    changed = validate(values, "--set")
    if isinstance(params, SceneParams) and isinstance(changed, SceneParams):
        _refuse_unused(params, changed)
    return changed


def _refuse_unused(before: SceneParams, after: SceneParams) -> None:
    for name in ("augment", "schedule"):
        if after.model.head == "moments" and getattr(before, name) != getattr(after, name):
            raise BoxlessError(
                f"--set {name}: this is for fine-tuning, and model.head `moments` tunes nothing; "
                "set moments.schedule instead, or use --preset dwsl-dinov2"
            )


def value_at(params: Params, key: str) -> Any:
    """The plain value under a dotted key."""
    value: Any = params.model_dump(mode="json")
    for name in key.split("."):
        value = value[name]
    return value


def _parse_value(key: str, text: str, schema: type[BaseModel]) -> Any:
    *section, name = key.split(".")
    field = _section_at(schema, section).model_fields.get(name)
    if field and field.annotation in (str, str | None) and text != "null" and text[:1] not in "\"'":
        return text  # a path may hold `#`, `:` or braces
    return parse_yaml(text, f"--set {key}")


def _assign(values: Values, names: list[str], value: Any, key: str) -> None:
    name, *rest = names
    if name == "*" and rest:
        for each in values:
            _assign(values, [each, *rest], value, key)
    elif key == "stages" and isinstance(value, int) and "stages" in values:
        values["stages"] = _first_stages(values["stages"], value)
    elif not rest:
        values.update(_merge(values, {name: value}))
    elif isinstance(values.get(name), dict):
        _assign(values[name], rest, value, key)
    else:
        sections = [each for each in values if isinstance(values[each], dict)]
        raise BoxlessError(f"--set {key}: {name} is not a section{_suggest(name, sections)}")


def _first_stages(stages: Values, count: int) -> Values:
    """The first `count` stages; where there are fewer, the last one repeats."""
    if not 1 <= count <= 99:
        raise BoxlessError(f"--set stages={count}: give a count from 1 to 99")
    kept = dict(list(stages.items())[:count])
    while len(kept) < count:
        last = list(kept)[-1]
        name = str(len(kept) + 1)
        kept[name + "b" if name in kept else name] = _merge(kept[last], {"after": last})
    return kept


def _stage_list(stages: Any, last: str | None) -> Values:
    """Stages as an override gave them: named by text, chained, and ending at `last`."""
    if not (isinstance(stages, dict) and stages and all(isinstance(each, dict) for each in stages.values())):
        raise BoxlessError("--set stages: give a count, such as stages=2, or a mapping of names to stages")
    names = [str(name) for name in stages]
    if last is not None and last not in names:
        raise BoxlessError(f"--set last_stage={last}: the stages are {', '.join(names)}")
    chain = zip(names[: names.index(last or names[-1]) + 1], [START, *names], stages.values(), strict=False)
    return {name: {"after": before, **stage} for name, before, stage in chain}


def _merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Values:
    """A deep copy of `base` with `changes` laid over it. A stage list is replaced whole."""
    merged = {key: _merge(value, {}) if isinstance(value, dict) else value for key, value in base.items()}
    for key, value in changes.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict) and key != "stages"
        merged[key] = _merge(base[key], value) if nested else value
    return merged


def _numbers_as_names(values: Values) -> Values:
    """`after: 1` and `last_stage: 3` name stages, quoted or not."""
    return {
        key: _numbers_as_names(value)
        if isinstance(value, dict)
        else str(value)
        if key in ("after", "last_stage") and isinstance(value, int)
        else value
        for key, value in values.items()
    }


def _section_at(schema: type[BaseModel], names: Iterable[str | int]) -> type[BaseModel]:
    for name in names:
        if field := schema.model_fields.get(str(name)):  # else it is a stage's name
            for kind in (field.annotation, *get_args(field.annotation)):
                if isinstance(kind, type) and issubclass(kind, BaseModel):
                    schema = kind
    return schema


def _all_keys(schema: type[BaseModel]) -> list[str]:
    keys = []
    for name in schema.model_fields:
        section = _section_at(schema, [name])
        prefix = "stages.*" if name == "stages" else name
        keys += [name] if section is schema else [f"{prefix}.{key}" for key in _all_keys(section)]
    return keys


def _suggest(name: str, names: list[str]) -> str:
    if close := difflib.get_close_matches(name, names, n=1):
        return f"; did you mean {close[0]}?"
    return f"; choose from {', '.join(names)}" if names else ""


def _explain(error: ErrorDetails, schema: type[BaseModel]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        *section, name = map(str, error["loc"])
        siblings = list(_section_at(schema, section).model_fields)
        elsewhere = [each for each in _all_keys(schema) if each.endswith(f".{name}")]
        hint = f"; did you mean {' or '.join(elsewhere)}?" if elsewhere else _suggest(name, siblings)
        return f"{key}: unknown parameter{hint}"
    cause = error["msg"].removeprefix("Value error, ")
    if error["type"] in ("value_error", "missing"):
        return f"{key}: {cause}" if key else cause
    if error["type"] == "model_type":
        return f"{key}: this is a section of `key: value` lines, not {error['input']!r}"
    return f"{key}: {cause[0].lower()}{cause[1:]}, not {error['input']!r}"
