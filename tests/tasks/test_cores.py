import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

from boxless.core.params.load import read_params
from boxless.tasks.cores import once, per_image_on_cores
from boxless.tasks.project import Project


@pytest.mark.parametrize(("side", "workers", "each"), [(400, 2, 2), (4000, 1, 4)])
def test_small_images_divide_the_cores_and_large_ones_take_all(tiny_project, tmp_path, side, workers, each):
    params = read_params(tiny_project / "params.yaml")
    images = [replace(image, width=side, height=side) for image in Project(tiny_project, params).images[:4]]
    together, seen, before = threading.Barrier(workers, timeout=30), set(), torch.get_num_threads()

    def work(_, path):
        together.wait()
        seen.add((threading.get_ident(), torch.get_num_threads()))
        path.touch()

    torch.set_num_threads(4)
    try:
        per_image_on_cores(Project(tmp_path, params), "work", images, "key", work, ".txt")
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)
    assert [threads for _, threads in seen] == [each] * workers


def test_two_threads_get_one_network():
    network = once(lambda: time.sleep(0.05) or object())
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: network(), range(2))
    assert first is second
