import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pyogrio
import pytest
import rasterio
from pycocotools.coco import COCO

from tests.projects import TINY

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


@pytest.mark.slow
def test_the_tutorials_commands_run(tmp_path):
    """As written, but for a small random network with one stage, and fewer tiles."""
    script = "".join(re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text("utf-8"), re.DOTALL))
    tiny = shlex.join(word for setting in [*TINY, "stages=1"] for word in ("--set", setting))
    script = re.sub(r"^boxless train .*", lambda line: f"{line[0]} {tiny}", script, flags=re.MULTILINE)
    script = script.replace("--geotiff", "--geotiff --count 24")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["bash", "-exc", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    assert "tag_map" in json.loads((tmp_path / "runs/survey/metrics.json").read_bytes())
    with rasterio.open(tmp_path / "survey/scene.tif") as scene:
        assert pyogrio.read_info(tmp_path / "objects.gpkg")["crs"] == scene.crs.to_string()
    assert (tmp_path / "pictures/scene.tif.jpg").is_file()
    exported = COCO(tmp_path / "first-draft/annotations/instances_train.json")
    assert {each["name"] for each in exported.cats.values()} == {"plane", "ship", "tank"}
