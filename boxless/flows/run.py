"""`boxless run`: bring a project up to date."""

import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from boxless.core.progress import say
from boxless.flows.dvc import Dvc
from boxless.flows.folder import exclusive, project_params, refresh
from boxless.flows.processes import call_with_prefect
from boxless.flows.server import running_server, server
from boxless.tasks.lifeline import naming_a_full_disk
from boxless.tasks.nodes import leading_to, nodes


@naming_a_full_disk()
def run_project(
    root: Path, until: str | None = None, workers: bool = False, shards: int | None = None
) -> dict[str, Any]:
    """Run the steps that DVC finds out of date, and return the metrics (none with `until`)."""
    project_params(root)
    root = root.resolve()
    with exclusive(root):
        params = refresh(root)
        wanted = {node.name for node in (leading_to(params, until) if until else nodes(params))}
        changed = Dvc(root).changed()
        if changed is not None and not changed & wanted:
            say("Nothing changed: every step is cached.")
        else:
            with nullcontext(running_server()) if workers else server(root) as env:
                call_with_prefect(
                    "boxless.flows.entrypoints:run_flow",
                    root,
                    env,
                    name=root.name,
                    changed=None if changed is None else sorted(changed),
                    until=until,
                    workers=workers,
                    shards=shards,
                )
        return {} if until else dict(json.loads((root / "metrics.json").read_bytes()))
