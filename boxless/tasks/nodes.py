"""The graph unrolled for one set of parameters, and written out for DVC."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from boxless.core.errors import BoxlessError
from boxless.core.params import DetectParams, Params
from boxless.tasks.graph import LAUNCHER, STEPS, Step


@dataclass(frozen=True)
class Node:
    """One DVC stage, such as `features` or `train@2`, with no variables left in its paths."""

    step: Step
    stage: str | None
    deps: list[str]
    params: list[str]
    outs: list[str]

    @property
    def name(self) -> str:
        return f"{self.step.name}@{self.stage}" if self.stage else self.step.name

    def needs(self, other: Node) -> bool:
        """Whether one of its inputs is, holds or lies in one of the other's outputs."""
        pairs = ((f"{dep}/", f"{out}/") for dep in self.deps for out in other.outs)
        return any(dep.startswith(out) or out.startswith(dep) for dep, out in pairs)


def nodes(params: Params) -> list[Node]:
    """Every node, in an order in which they can run."""
    ordered: list[Node] = []
    for per_stage, group in groupby(STEPS[params.task], lambda step: step.per_stage):
        steps = list(group)
        stages = list(params.stages) if per_stage and isinstance(params, DetectParams) else [None]
        ordered += [_node(step, stage, params) for stage in stages for step in steps]
    return ordered


def find_node(params: Params, name: str) -> Node:
    by_name = {node.name: node for node in nodes(params)}
    if name not in by_name:
        raise BoxlessError(f"no step named {name!r}; this project has {', '.join(by_name)}")
    return by_name[name]


def leading_to(params: Params, name: str) -> list[Node]:
    """The named node, after all that it needs."""
    kept = [find_node(params, name)]
    for node in reversed(nodes(params)):
        if node.name != name and any(later.needs(node) for later in kept):
            kept.append(node)
    return kept[::-1]


def _node(step: Step, stage: str | None, params: Params) -> Node:
    variables = {}
    if isinstance(params, DetectParams):
        variables["${last_stage}"] = params.last_stage
        if stage:
            variables |= {"${key}": stage, "${item.after}": params.stages[stage].after}

    def fill(texts: list[str]) -> list[str]:
        for variable, value in variables.items():
            texts = [text.replace(variable, value) for text in texts]
        return list(dict.fromkeys(texts))  # the first stage's predecessor is `start`

    outs = [*step.writes, *step.metrics, *step.plots]
    return Node(step, stage, fill(step.deps), fill(step.params), fill(outs))


def dvc_pipeline(task: str) -> dict[str, Any]:
    """The content of dvc.yaml."""
    stages = {}
    for step in STEPS[task]:
        stage = {
            # DVC's variable holds `train@2`. Pasting in ${key} would let the shell read a name as code.
            "cmd": f"exec sh {LAUNCHER} " + ('"$DVC_STAGE"' if step.per_stage else step.name),
            "deps": list(step.deps),
            "params": list(step.params),
            "outs": list(step.writes),
            "metrics": list(step.metrics),
            "plots": [{path: dict(axes)} if axes else path for path, axes in step.plots.items()],
        }
        stage = {key: value for key, value in stage.items() if value}
        stages[step.name] = {"foreach": "${stages}", "do": stage} if step.per_stage else stage
    return {"stages": stages}
