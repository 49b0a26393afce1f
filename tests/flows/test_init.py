import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from boxless.core.errors import BoxlessError, RunError
from boxless.core.params.load import apply_overrides, read_params, value_at
from boxless.flows.create import PREVIOUS, init_project
from boxless.flows.dvc import Dvc, Outcome
from boxless.flows.folder import PREVIOUS_GRAPH, dvc_text, refresh
from boxless.flows.form import Overrides
from boxless.flows.params_file import params_text
from boxless.flows.presets import load_preset, preset_names
from boxless.tasks.nodes import find_node
from boxless.tasks.watch import input_files
from tests.flows.support import finished, repro, write_scenes

REPOSITORY = Path(__file__).parents[2]


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_the_repository_is_a_project_of_the_default_preset():
    remedy = "write them again with `python -m boxless.flows.repository`"
    assert (REPOSITORY / "dvc.yaml").read_text() == dvc_text("detect"), remedy
    demo = apply_overrides(load_preset("fast"), ["data.source=data/tags.csv", "data.boxes=data/boxes.csv"])
    assert read_params(REPOSITORY / "params.yaml") == demo, remedy


@pytest.mark.parametrize("preset", preset_names())
def test_dvc_and_boxless_read_the_same_values_from_a_written_file(preset, tmp_path):
    params = apply_overrides(load_preset(preset), ['data.boxes=a "b" ${x} #é\\'])
    (tmp_path / "params.yaml").write_text(params_text(params), encoding="utf-8")
    assert read_params(tmp_path / "params.yaml") == params
    assert YAML(typ="safe").load(tmp_path / "params.yaml") == params.model_dump(mode="json")
    assert "# Seed of that split.\n  split_seed: 0" in params_text(params)


def test_dvc_repro_with_awkward_names_inside_the_data_and_a_git_repository(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    tiles = shutil.copytree(tiny_data, tmp_path / 'it\'s "$HOME"; ${x} é')
    table = (tiles / "tags.csv").rename(tiles / "$(tags) ${y}.csv")
    subprocess.run(["git", "init", "-q", tiles], check=True)
    root = tiles / "runs" / "a ${z};b"
    init_project(table, root)
    assert repro(root, "prepare") == {"code", "prepare"}
    assert "/images.parquet" in (root / "artifacts" / ".gitignore").read_text()  # DVC uses git here
    (tiles / "notes.txt").write_text("no part of the data")
    assert "prepare" not in Dvc(root).changed()
    first, second = sorted((tiles / "images").iterdir())[:2]
    shutil.copyfile(first, second)
    assert "prepare" in Dvc(root).changed()


def seen(root, step="prepare"):
    """DVC's own digests of a step's input files."""
    from dvc.repo import Repo

    with chdir(root), Repo() as repo:
        [stage] = repo.stage.collect(step)
        return [dep.get_hash() for dep in stage.deps if dep.exists and dep.def_path != "params.yaml"]


def images_beside_the_table(tiles):
    for image in (tiles / "images").iterdir():
        image.rename(tiles / image.name)
    (tiles / "tags.csv").write_text((tiles / "tags.csv").read_text().replace("images/", ""))


def linked_folder(tiles):
    (tiles / "images").symlink_to((tiles / "images").rename(tiles.parent / "elsewhere"))


def dvc_project(tiles):
    (tiles / ".dvc").mkdir()
    (tiles / ".dvcignore").write_text("images\n")


def table_in_a_folder_beside_the_images(tiles):
    (tiles / "labels").mkdir()
    (tiles / "labels" / "tags.csv").write_text(
        (tiles / "tags.csv").read_text().replace("images/", "../images/")
    )
    return tiles / "labels" / "tags.csv"


def awkward_folder_name(tiles):
    (tiles / "images").rename(tiles / "#1 [new]!é")
    (tiles / "tags.csv").write_text((tiles / "tags.csv").read_text().replace("images/", "#1 [new]!é/"))


@pytest.mark.parametrize(
    "arrange",
    [
        Path,
        images_beside_the_table,
        linked_folder,
        dvc_project,
        table_in_a_folder_beside_the_images,
        awkward_folder_name,
    ],
)
def test_dvc_sees_every_image_however_it_is_reached(tiles, tmp_path, arrange):
    images = [path.name for path in (tiles / "images").iterdir()]
    init_project(arrange(tiles) or tiles / "tags.csv", tmp_path / "project")
    before = seen(tmp_path / "project")
    image = next(path for path in tmp_path.rglob(images[0]) if "project" not in path.parts)
    image.with_name(f"{image.name}.aux.xml").write_text("<PAMDataset/>")  # as QGIS leaves one
    refresh(tmp_path / "project")
    assert seen(tmp_path / "project") != before
    before = seen(tmp_path / "project")
    image.write_bytes(b"another picture")
    assert seen(tmp_path / "project") != before
    image.unlink()  # DVC would stop at a dangling link
    refresh(tmp_path / "project")
    assert seen(tmp_path / "project") != before


def test_dvc_sees_a_folder_of_weights(fresh, tmp_path):
    (tmp_path / "weights").mkdir()
    refresh(fresh, [f"backbone.weights={tmp_path / 'weights'}"])
    before = seen(fresh, "features")
    (tmp_path / "weights" / "model.safetensors").write_text("others")
    assert seen(fresh, "features") != before


def test_the_guard_skips_a_project_that_lies_in_its_boxes_folder(tiles):
    root = tiles / "runs" / "a"
    params = init_project(tiles / "tags.csv", root, boxes=tiles)
    names = {file.name for file in input_files(root, find_node(params, "truth"), params)}
    assert "boxes.csv" in names
    assert "params.yaml" not in names


def test_a_stages_name_never_reaches_the_shell():
    for step in YAML(typ="safe").load(dvc_text("detect"))["stages"].values():
        assert "${" not in step.get("do", step)["cmd"]


def test_git_is_left_out_where_it_ignores_the_project(tiny_data, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("/runs/\n")
    init_project(tiny_data / "tags.csv", tmp_path / "runs" / "a")
    assert "no_scm = true" in (tmp_path / "runs" / "a" / ".dvc" / "config.local").read_text()
    refresh((tmp_path / "runs" / "a").rename(tmp_path / "a"))
    assert "no_scm = false" in (tmp_path / "a" / ".dvc" / "config.local").read_text()


def test_class_folders_give_a_classifier_and_the_data_stays_untouched(tmp_path):
    data = write_scenes(tmp_path / "scenes")
    before = listing(data)
    assert init_project(data, tmp_path / "project").task == "classify"
    assert listing(data) == before
    with pytest.raises(BoxlessError, match="--boxes scores detectors"):
        init_project(data, tmp_path / "project", boxes=data)
    with pytest.raises(BoxlessError, match="no class is named 'drak'"):
        init_project(data, tmp_path / "project", overrides=["groups={dim: [drak]}"])


def test_a_mistake_writes_nothing(tiles, tmp_path):
    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis" / "params.yaml").write_text("mine")
    before = listing(tmp_path)
    for out, options, message in [
        ("thesis", {}, "no boxless project"),
        ("thesis/params.yaml", {}, "a file"),
        ("tiles", {}, "no boxless project"),
        ("new", {"preset": "fastest"}, "choose from .*fast"),
        ("new", {"overrides": ["pseudo.gamma=2"]}, "pseudo.gamma"),
        ("new", {"boxes": tmp_path / "absent.csv"}, "absent.csv"),
    ]:
        with pytest.raises(BoxlessError, match=message):
            init_project(tiles / "tags.csv", tmp_path / out, **options)
    assert listing(tmp_path) == before


def test_a_second_init_keeps_the_edited_file_and_says_what_changes(tiny_data, tmp_path, capsys):
    init_project(tiny_data / "tags.csv", tmp_path, overrides=["seed=4"])
    edited = (tmp_path / "params.yaml").read_text() + "# my note\n"
    (tmp_path / "params.yaml").write_text(edited)
    init_project(tiny_data / "tags.csv", tmp_path, overrides=["seed=4"])
    assert (tmp_path / "params.yaml").read_text() == edited
    assert init_project(tiny_data / "tags.csv", tmp_path).seed == 0
    assert (tmp_path / PREVIOUS).read_text() == edited
    assert "seed: 4 -> 0" in capsys.readouterr().err


def test_the_forms_overrides_reach_the_file_and_keep_its_comments(fresh):
    text = (fresh / "params.yaml").read_text().replace("\nseed: 0", "\n# my note\n")
    (fresh / "params.yaml").write_text(text)
    form = Overrides(gamma=0.5, stages=3, learning_rate=1e-5, others=["data.boxes=$(touch x); ${y}"])
    params = refresh(fresh, form.settings(read_params(fresh / "params.yaml")))
    written = YAML(typ="safe").load(fresh / "params.yaml")
    assert written == params.model_dump(mode="json")  # with the seed that DVC would have missed
    assert (written["pseudo"]["gamma"], written["stages"]["3"]["schedule"]["lr"]) == (0.5, 1e-5)
    assert written["data"]["boxes"] == "$(touch x); ${y}"
    assert "# my note" in (fresh / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("preset", "others", "key"),
    [
        ("scenes", [], "moments.schedule"),
        ("scenes", ["model.head=dwsl"], "schedule"),
        ("dwsl-dinov2", [], "schedule"),
        ("dwsl-dinov2", ["model.head=moments"], "moments.schedule"),
    ],
)
def test_the_forms_epochs_and_rate_reach_the_schedule_that_a_classifier_follows(preset, others, key):
    params = load_preset(preset)
    changed = apply_overrides(params, Overrides(epochs=3, learning_rate=0.5, others=others).settings(params))
    assert (value_at(changed, f"{key}.epochs"), value_at(changed, f"{key}.lr")) == (3, 0.5)


@pytest.mark.parametrize("command", ["run", "init"])
def test_a_project_from_before_the_moments_section_gets_it_and_keeps_its_network(scene_project, command):
    path = scene_project() / "params.yaml"
    params, old = read_params(path), YAML(typ="safe").load(path)
    del old["moments"]
    YAML().dump(old, path)
    refresh(path.parent) if command == "run" else scene_project()
    assert YAML(typ="safe").load(path) == params.model_dump(mode="json")


@pytest.mark.parametrize(
    ("damaged", "text"),
    [
        ("dvc.lock", "schema: '2.0'\nstages:\n  code:\n    cm"),
        ("dvc.lock", "schema: '2."),
        (".dvc/tmp/rwlock", ""),
    ],
)
def test_a_file_of_dvcs_that_a_kill_cut_short_is_dropped(fresh, damaged, text):
    (fresh / ".dvc" / "tmp").mkdir(exist_ok=True)
    (fresh / "dvc.lock").write_text("schema: '2.0'\nstages: {}\n")
    (fresh / damaged).write_text(text)
    assert "code" in Dvc(fresh).changed()


def test_a_lock_of_a_dead_process_is_dropped_and_that_of_a_living_one_is_not(fresh):
    lock = fresh / ".dvc" / "tmp" / "rwlock"
    lock.parent.mkdir(exist_ok=True)
    with subprocess.Popen(["sleep", "600"]) as holder:
        lock.write_text(
            json.dumps({"write": {str(fresh / "artifacts/code"): {"pid": holder.pid, "cmd": "dvc repro"}}})
        )
        try:
            with pytest.raises(RunError, match="is busy"):
                Dvc(fresh).reproduce("code", ask_only=True)
        finally:
            holder.kill()  # not reaped, as in a container with no init
        assert Dvc(fresh).reproduce("code", ask_only=True) is Outcome.STALE


def test_run_refuses_a_wrong_value_or_folder_before_any_work(fresh, tmp_path):
    text = (fresh / "params.yaml").read_text()
    (fresh / "params.yaml").write_text(text.replace("  gamma:", "  gama:"))
    assert "did you mean gamma" in finished("boxless", "run", fresh, code=2)
    assert "boxless init" in finished("boxless", "run", tmp_path / "absent", code=2)
    assert not (fresh / "artifacts").exists()


def test_a_run_names_moved_data_and_keeps_an_edited_graph(fresh, tiles):
    edited = dvc_text("detect") + "  mine:\n    cmd: echo\n"
    (fresh / "dvc.yaml").write_text(edited)
    refresh(fresh)
    assert (fresh / PREVIOUS_GRAPH).read_text() == edited
    tiles.rename(tiles.with_name("moved"))
    with pytest.raises(BoxlessError, match="data is not there"):
        refresh(fresh)
