import os
from pathlib import Path

import pytest

from tests.projects import tiny_params


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def real_data():
    if "BOXLESS_DATA" not in os.environ:
        pytest.skip("BOXLESS_DATA does not name the folder of real datasets")
    return Path(os.environ["BOXLESS_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_data(tmp_path_factory):
    """A small demo: images/, tags.csv and boxes.csv. Tests must not change it."""
    from boxless.data.demo import write_demo

    folder = tmp_path_factory.mktemp("demo")
    write_demo(folder, count=24, size=160)
    return folder


@pytest.fixture(scope="session")
def tiny_project(tmp_path_factory, tiny_data):
    """A finished detection project's folder, made without DVC. Tests must not change it."""
    import yaml

    from boxless.tasks.in_process import run_in_process

    root = tmp_path_factory.mktemp("project")
    (root / "params.yaml").write_text(yaml.safe_dump(tiny_params(tiny_data).model_dump(mode="json")))
    run_in_process(root)
    return root
