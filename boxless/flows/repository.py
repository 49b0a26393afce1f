"""`python -m boxless.flows.repository`, after a change to the graph or the schema.

Writes the checkout's own params.yaml and dvc.yaml: the default preset on the demo.
"""

from pathlib import Path

from boxless.core.files import write_text
from boxless.core.params.load import apply_overrides
from boxless.flows.folder import dvc_text
from boxless.flows.params_file import params_text
from boxless.flows.presets import load_preset

if __name__ == "__main__":
    params = apply_overrides(load_preset("fast"), ["data.source=data/tags.csv", "data.boxes=data/boxes.csv"])
    write_text(params_text(params), Path("params.yaml"))
    write_text(dvc_text(params.task), Path("dvc.yaml"))
