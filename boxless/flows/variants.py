"""Runs of one project under other parameters, for studies. They share its cache and need no server."""

import json
from pathlib import Path
from typing import Any

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.core.params.load import apply_overrides
from boxless.flows.dvc import Dvc
from boxless.flows.folder import exclusive, project_params, set_up
from boxless.flows.params_file import params_text
from boxless.tasks.graph import DATA
from boxless.tasks.nodes import find_node
from boxless.tasks.per_image import STORE
from boxless.tasks.watch import link, named_paths, watch_dataset

# A project of its own, so that the user's parameters and outputs are never touched.
VARIANT = Path(".boxless", "variant")


def run_variant(root: Path, params: Params, until: str | None = None) -> dict[str, Any]:
    """The metrics that `params` give: those of the step `until`, such as `evaluate@3`, or the whole run's."""
    root = root.resolve()
    project_params(root)
    written = find_node(params, until).outs if until else ["metrics.json"]
    folder, params = root / VARIANT, _anchored(params, root)
    with exclusive(root):
        link(folder / DATA, root / DATA)
        for shared in (STORE, Path(".dvc", "cache")):
            (root / shared).mkdir(parents=True, exist_ok=True)
            link(folder / shared, root / shared)
        write_text(params_text(params), folder / "params.yaml")
        set_up(folder, params)
        watch_dataset(folder, params)
        Dvc(folder).reproduce(until)
        metrics = next(name for name in written if name.endswith("metrics.json"))
        return dict(json.loads((folder / metrics).read_bytes()))


def _anchored(params: Params, root: Path) -> Params:
    """With the paths that start at the project folder, other than through `data`, made absolute."""
    paths = {"data.source": params.data.source, **named_paths(params)}
    moved = [
        key for key, path in paths.items() if (root / path).exists() and not Path(path).is_relative_to(DATA)
    ]
    return apply_overrides(params, [f"{key}={root / paths[key]}" for key in moved])
