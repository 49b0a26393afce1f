"""A project's two deployments, served from the machine that holds the project."""

import asyncio
import os
import re
from pathlib import Path
from typing import Any

from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from boxless.core.progress import say
from boxless.flows.entrypoints import pipeline, stage
from boxless.flows.folder import project_params
from boxless.flows.form import DETECTOR_ONLY
from boxless.flows.workers.pools import register_pools
from boxless.flows.workers.start import PROJECT
from boxless.flows.workers.storage import shared_storage
from boxless.tasks.nodes import nodes


def serve_deployments(name: str) -> None:
    root = Path(os.environ[PROJECT])
    params = project_params(root)
    name = re.sub(r"[^\w.-]+", "-", name)
    register_pools()
    # Schedules stay on when this stops, so that they go on after a restart.
    runner = Runner(name=name, pause_on_shutdown=False, query_seconds=2)
    for each in (pipeline, stage):
        deployment = RunnerDeployment.from_flow(each, name=name, entrypoint_type=EntrypointType.MODULE_PATH)
        form = deployment._parameter_openapi_schema  # Prefect has no public way to offer a list of choices
        if each is stage:
            form.properties["step"]["enum"] = [node.name for node in nodes(params)]
        form.properties["overrides"]["default"] = {}
        overrides = form.definitions["Overrides"]
        overrides["properties"] = {
            key: _plain(field)
            for key, field in overrides["properties"].items()
            if params.task == "detect" or key not in DETECTOR_ONLY
        }
        # Prefect overwrites every field that counts as set, and these are the user's to set in the UI.
        deployment.model_fields_set.difference_update({"schedules", "paused", "parameters", "tags"})
        runner.add_deployment(deployment)
    url = os.environ["PREFECT_API_URL"]
    say(f"Deployments:    {pipeline.name}/{name} and {stage.name}/{name}")
    say(f"Shared storage: {shared_storage(root).url}")
    say(f"Start workers:  PREFECT_API_URL={url} boxless worker --pool cpu   (and --pool gpu)")
    say(f"Serving the UI at {url.removesuffix('/api')}; Ctrl-C stops it.")
    asyncio.run(runner.start())


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """An optional value as one empty input. The UI would show `int | None` as a pair of tabs."""
    if "anyOf" not in field:
        return field
    common = {key: value for key, value in field.items() if key not in ("anyOf", "default")}
    return {**common, **field["anyOf"][0]}
