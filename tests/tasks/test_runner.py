"""The runner around a stand-in for the `heatmap` step's work."""

import os
import shutil
import time

import pytest

from boxless.core.errors import BoxlessError
from boxless.core.params.load import apply_overrides, read_params
from boxless.flows.params_file import update_params
from boxless.tasks import runner
from boxless.tasks.guard import InputEdited
from boxless.tasks.shared import Shared
from boxless.tasks.watch import watch_extras


class Killed(Exception):
    pass


@pytest.fixture
def root(tiny_project, tmp_path):
    return shutil.copytree(tiny_project, tmp_path / "project", ignore=shutil.ignore_patterns(".boxless"))


@pytest.fixture
def run(monkeypatch):
    def run(root, work):
        monkeypatch.setattr(runner, "call", lambda node, project: work(project))
        runner.run_step(root, "heatmap")

    return run


def change(root, override):
    update_params(root / "params.yaml", apply_overrides(read_params(root / "params.yaml"), [override]))


def save_and_die(project):
    (project.checkpoints / "state").write_text("half way")
    raise Killed


def found_on_start(run, root):
    found = []

    def look(project):
        found.extend(path.read_text() for path in project.checkpoints.iterdir())
        raise Killed

    with pytest.raises(Killed):
        run(root, look)
    return found


def append(path):
    with path.open("ab") as file:
        file.write(b"x")


@pytest.mark.parametrize(
    ("edit", "resumes"),
    [
        (lambda root: change(root, "pseudo.gamma=0.9"), True),
        (lambda root: change(root, "heatmap.top_k=5"), False),
        (lambda root: append(root / "artifacts" / "tags.parquet"), False),
        (lambda root: append(next((root / "artifacts" / "features").glob("*.npy"))), False),
    ],
)
def test_a_checkpoint_serves_only_the_same_inputs_even_after_a_move(root, run, edit, resumes):
    with pytest.raises(Killed):
        run(root, save_and_die)
    root = root.rename(root.with_name("moved"))
    edit(root)
    assert found_on_start(run, root) == ["half way"] * resumes


def test_success_removes_the_checkpoints(root, run):
    with pytest.raises(Killed):
        run(root, save_and_die)
    run(root, lambda project: None)
    assert found_on_start(run, root) == []


def test_an_edit_under_a_step_fails_it_only_if_the_step_reads_the_thing(root, run):
    run(root, lambda project: change(root, "pseudo.gamma=0.9"))
    with pytest.raises(InputEdited, match=r"params\.yaml: heatmap changed during the run"):
        run(root, lambda project: change(root, "heatmap.top_k=5"))
    with pytest.raises(InputEdited, match=r"tags\.parquet changed"):
        run(root, lambda project: append(root / "artifacts" / "tags.parquet"))


def test_another_worker_finds_the_checkpoint_and_another_version_is_refused(root, run, tmp_path, monkeypatch):
    shared = Shared(str(tmp_path / "shared"))
    monkeypatch.setattr(os, "environ", os.environ | shared.environment())
    watch_extras(root, read_params(root / "params.yaml"))
    other = shutil.copytree(root, tmp_path / "other")

    def save_until_sent(project):
        (project.checkpoints / "state").write_text("half way")
        for _ in range(300):
            if shared.names("checkpoints"):
                raise Killed
            time.sleep(0.1)

    with pytest.raises(Killed):
        run(root, save_until_sent)
    assert found_on_start(run, other) == ["half way"]
    run(other, lambda project: None)
    assert not shared.names("checkpoints")
    (other / "artifacts" / "code" / "heatmap").write_text("another version")
    with pytest.raises(BoxlessError, match="install the same boxless"):
        run(other, lambda project: None)
