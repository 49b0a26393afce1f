"""Runs of one project under other parameters, for studies. They share its cache and need no server."""

import json
from pathlib import Path
from typing import Any

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.flows.dvc import Dvc
from boxless.flows.folder import exclusive, project_params, set_up
from boxless.flows.params_file import params_text
from boxless.tasks.nodes import find_node


def run_variant(root: Path, params: Params, until: str | None = None) -> dict[str, Any]:
    """The metrics that `params` give: those of the step `until`, such as `evaluate@3`, or the whole run's.

    params.yaml is put back afterwards. The outputs stay the variant's until the next run restores them.
    """
    root = root.resolve()
    project_params(root)
    written = find_node(params, until).outs if until else ["metrics.json"]
    path = root / "params.yaml"
    with exclusive(root):
        original = path.read_text(encoding="utf-8")
        try:
            write_text(params_text(params), path)
            set_up(root, params)
            Dvc(root).reproduce(until)
        finally:
            write_text(original, path)
        metrics = next(name for name in written if name.endswith("metrics.json"))
        return dict(json.loads((root / metrics).read_bytes()))
