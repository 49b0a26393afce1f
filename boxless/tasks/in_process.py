"""Runs steps in this process, without DVC or Prefect: for tests and benchmarks."""

from importlib import import_module
from pathlib import Path

from boxless.core.params import Params
from boxless.core.params.load import read_params
from boxless.tasks.nodes import Node, leading_to, nodes
from boxless.tasks.project import Project


def call(node: Node, project: Project[Params]) -> None:
    import_module(node.step.import_name).run(project, *([node.stage] if node.stage else []))


def run_in_process(root: Path, params: Params | None = None, until: str | None = None) -> None:
    """Run every step, or those that lead to `until`. `params` stands in for params.yaml."""
    params = params or read_params(root / "params.yaml")
    for node in leading_to(params, until) if until else nodes(params):
        call(node, Project(root, params))
