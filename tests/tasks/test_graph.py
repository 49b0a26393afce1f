"""DVC reruns a step only for what the graph declares, so an undeclared input means stale results."""

import os
from dataclasses import replace

import pytest

from boxless.core.params import DetectParams
from boxless.core.params.common import Section
from boxless.core.params.load import apply_overrides, read_params, value_at
from boxless.flows.presets import load_preset, preset_names
from boxless.tasks import fingerprint
from boxless.tasks.graph import IMAGES
from boxless.tasks.in_process import call, run_in_process
from boxless.tasks.nodes import leading_to, nodes
from boxless.tasks.per_image import STORE
from boxless.tasks.project import Project
from tests.flows.support import TINY_SCENES, write_scenes
from tests.projects import tiny_params
from tests.scene_data import TINY_MOMENTS


def files_under(root, *paths):
    found = [file for path in paths for file in (root / path, *(root / path).rglob("*")) if file.is_file()]
    return {file.relative_to(root) for file in found if ".boxless" not in file.parts}


def key_paths(section, prefix=""):
    """Each section object's dotted key."""
    paths = {id(section): prefix}
    for name, value in section if isinstance(section, Section) else section.items():
        if isinstance(value, Section | dict):
            paths |= key_paths(value, f"{prefix}{name}.")
    return paths


def check_declarations(finished, params, scratch, monkeypatch):
    """Run each step again where only its declared inputs exist, and note the values that it reads."""
    params = type(params).model_validate(params.model_dump())  # no section object shared between keys
    paths, read = key_paths(params), set()

    def noting(section, name):
        value = object.__getattribute__(section, name)
        is_value = name in type(section).model_fields and not isinstance(value, Section) and name != "stages"
        if is_value and id(section) in paths:
            read.add(paths[id(section)] + name)
        return value

    monkeypatch.setattr(Section, "__getattribute__", noting)
    problems = []
    for node in nodes(params):
        root, given = scratch / node.name, files_under(finished, *node.deps)
        for file in given:
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            os.link(finished / file, root / file)
        project = Project(root, params)
        if IMAGES in node.deps or "artifacts" in node.deps:
            listed = Project(finished, params).images
            hidden = [replace(image, path=root / "undeclared-pixels") for image in listed]
            vars(project)["images"] = listed if node.step.pixels else hidden
        read.clear()
        call(node, project)
        declared = tuple(f"{key}." for key in ["task", *node.params])
        problems += [f"{node.name} reads {key}" for key in sorted(read) if not f"{key}.".startswith(declared)]
        extra = files_under(root, ".") - given - files_under(root, *node.outs)
        problems += [f"{node.name} writes {file}" for file in extra]
        problems += [f"{node.name} does not write {out}" for out in node.outs if not (root / out).exists()]
        for file in files_under(root, *node.outs):
            is_same = (root / file).read_bytes() == (finished / file).read_bytes()
            if not is_same and node.name not in ("prepare", "code"):  # those hold paths and live code
                problems.append(f"{node.name} gives another {file} from its declared inputs alone")
        shards = node.step.import_name in ("boxless.tasks.proposals", "boxless.tasks.predict")
        if shards and node.step.sharded != (root / STORE).exists():
            problems.append(f"{node.name}: `sharded` does not say whether it calls per_image")
    assert not problems, "declare these in tasks/graph.py:\n" + "\n".join(problems)


def test_detector_steps_read_and_write_only_what_they_declare(tiny_project, tmp_path, monkeypatch):
    check_declarations(tiny_project, read_params(tiny_project / "params.yaml"), tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("preset", "settings"), [("dwsl-dinov2", TINY_SCENES), ("scenes", [*TINY_MOMENTS, "bank.sizes=[64]"])]
)
def test_classifier_steps_read_and_write_only_what_they_declare(tmp_path, monkeypatch, preset, settings):
    data = write_scenes(tmp_path / "data")
    params = apply_overrides(load_preset(preset), [*settings, f"data.source={data}"])
    run_in_process(tmp_path / "whole", params)
    check_declarations(tmp_path / "whole", params, tmp_path, monkeypatch)


@pytest.mark.slow
def test_steps_of_the_papers_method_read_only_what_they_declare(tiny_data, tmp_path, monkeypatch):
    method = [
        "model.mil=wsddn",
        "model.miner=oicr",
        "ipr.enabled=true",
        "pbcl.enabled=true",
        "backbone.tuned_blocks=1",
    ]
    params = tiny_params(tiny_data, *method, "stages=2", "stages.*.schedule.steps=2")
    run_in_process(tmp_path / "whole", params)
    check_declarations(tmp_path / "whole", params, tmp_path, monkeypatch)


@pytest.mark.parametrize("preset", preset_names())
def test_steps_come_after_their_inputs_and_every_parameter_reruns_some_step(preset):
    params = load_preset(preset)
    ordered = nodes(params)
    assert not [(a.name, b.name) for i, a in enumerate(ordered) for b in ordered[i + 1 :] if a.needs(b)]
    declared = {key for node in ordered for key in node.params}
    for key in declared:
        value_at(params, key)
    assert {key.partition(".")[0] for key in declared} == set(type(params).model_fields)


def test_annotated_boxes_lead_to_no_model():
    assert "truth" not in [node.name for node in leading_to(DetectParams(), "model")]
    assert "truth" in [node.name for node in leading_to(DetectParams(), "evaluate@1")]


def test_a_code_fingerprint_follows_imports_and_nothing_else(tmp_path, monkeypatch):
    package = tmp_path / "boxless"
    (package / "tasks").mkdir(parents=True)
    (package / "tasks" / "step.py").write_text("def run():\n    from boxless.tasks import used\n")
    monkeypatch.setattr(fingerprint, "PACKAGE", package)

    def after_writing(name, text):
        (package / "tasks" / name).write_text(text)
        return fingerprint.code_fingerprint.__wrapped__("boxless.tasks.step")

    first = after_writing("used.py", "x = 1")
    assert after_writing("other.py", "x = 2") == first
    assert after_writing("used.py", "x = 2") != first
    assert after_writing("used.py", "x = 1") == first
    assert after_writing("page.html", "<p>") != first
