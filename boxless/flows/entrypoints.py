"""The flows that a person starts: from the command line, or from the Prefect UI and its schedules."""

import os
from pathlib import Path

from prefect import flow

from boxless.core.params import Params
from boxless.core.params.load import apply_overrides
from boxless.flows.dvc import Dvc
from boxless.flows.folder import exclusive, project_params, refresh
from boxless.flows.form import Overrides
from boxless.flows.local import LocalSteps
from boxless.flows.pipeline import Reproduce, log, run_steps
from boxless.flows.workers.dispatch import Dispatcher
from boxless.flows.workers.start import PROJECT
from boxless.tasks.nodes import find_node


@flow(name="boxless-run", flow_run_name="{name}", persist_result=False)
def run_flow(
    name: str, changed: list[str] | None, until: str | None, workers: bool, shards: int | None
) -> None:
    """`boxless run`, in the project folder, whose lock the command holds."""
    root = Path.cwd()
    params = project_params(root)
    reproduce = _executor(root, params, until, workers, shards)
    run_steps(root, params, None if changed is None else set(changed), until, reproduce)


@flow(name="boxless-pipeline", persist_result=False)
def pipeline(overrides: Overrides = Overrides(), workers: bool = True) -> None:  # noqa: B008
    """Run every step that is out of date.

    Args:
        overrides: Values to write into params.yaml first. An empty field keeps the project's value.
        workers: Send steps to the cpu and gpu pools. Turn it off to run them beside the project.
    """
    _served(None, overrides, workers)


@flow(name="boxless-stage", persist_result=False)
def stage(step: str, overrides: Overrides = Overrides(), workers: bool = True) -> None:  # noqa: B008
    """Run one step, after those of its inputs that are out of date.

    Args:
        step: A stage of dvc.yaml.
        overrides: Values to write into params.yaml first. An empty field keeps the project's value.
        workers: Send steps to the cpu and gpu pools. Turn it off to run them beside the project.
    """
    _served(step, overrides, workers)


def _served(until: str | None, overrides: Overrides, workers: bool) -> None:
    root = Path(os.environ[PROJECT])
    with exclusive(root, log):
        current = project_params(root)
        settings = overrides.settings(current)
        if until:  # refuse a wrong name before params.yaml is touched
            find_node(apply_overrides(current, settings), until)
        params = refresh(root, settings)
        for setting in settings:
            log(f"params.yaml: {setting}")
        run_steps(root, params, Dvc(root).changed(), until, _executor(root, params, until, workers, None))


def _executor(root: Path, params: Params, until: str | None, workers: bool, shards: int | None) -> Reproduce:
    if workers:
        return Dispatcher(root, params, shards).reproduce
    return LocalSteps(root, params, until, log).reproduce
