"""`boxless train` as pip installs it, away from the checkout."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.flows.support import TINY_DETECTOR, as_options, finished, repro

REPOSITORY = Path(__file__).parents[2]


def call(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.soak
@pytest.mark.parametrize(("origin", "with_git"), [("wheel", True), ("git", False)])
def test_train_runs_when_installed(origin, with_git, tiny_data, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source, environment, root = tmp_path / "source", tmp_path / "an environment", tmp_path / "project"
    shutil.copytree(REPOSITORY / "boxless", source / "boxless", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, source)
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--no-isolation", source)
        [package] = (source / "dist").iterdir()
    else:
        for command in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=a", "-c", "user.email=a@b.invalid", "commit", "-m", "."],
        ):
            call("git", *command, cwd=source)
        package = f"git+file://{source}"

    # A plain path lends our dependencies without running the hook of the editable install.
    call(sys.executable, "-m", "venv", "--without-pip", environment)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    pip = [environment / "bin" / "python", "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    call(*pip, "--no-deps", "--ignore-installed", package)
    shutil.rmtree(source)
    if with_git:
        call("git", "init", root)

    options = ["--out", root, *as_options([*TINY_DETECTOR, "stages=1"])]
    finished(environment / "bin" / "boxless", "train", tiny_data / "tags.csv", *options, cwd=tmp_path)
    assert (root / ".boxless" / "package").resolve() == packages / "boxless"
    assert all((root / name).exists() for name in ("model/model.json", "metrics.json", "report.html"))
    assert repro(root) == set()
    if with_git:
        tracked = set(call("git", "ls-files", "--others", "--exclude-standard", cwd=root).split())
        small = {"dvc.lock", "dvc.yaml", "params.yaml", ".dvcignore", ".dvc/config"}
        assert {name for name in tracked if not name.endswith(".gitignore")} == small
