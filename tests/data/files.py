"""Small files for the readers' tests."""

import zlib

import numpy as np
import pytest
from PIL import Image

from boxless.core.errors import DatasetError
from boxless.core.params.data import DataParams
from boxless.data.datasets import read_dataset


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def pictures(folder, *names, size=(40, 30)):
    """Noise that differs from name to name."""
    for name in names:
        rng = np.random.default_rng(zlib.crc32(name.encode()))
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(folder / name)


def geotiff(path, values, west=500_000, north=4_000_000, step=0.5, crs="EPSG:32631", **options):
    """`values` is [bands, H, W]."""
    import rasterio

    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = values.shape
    options |= {"crs": crs, "transform": rasterio.Affine(step, 0, west, 0, -step, north)}
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **options) as file:
        file.write(values)
    return path


def voc(*objects, size=(40, 30)):
    boxes = [
        f"<object><name>{label}</name><difficult>{len(flag)}</difficult><bndbox><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for label, x1, y1, x2, y2, *flag in objects
    ]
    stated = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{stated}{''.join(boxes)}</annotation>"


def read(source, **params):
    return read_dataset(source, DataParams(**params))


def tags_of(dataset):
    return {sample.name: list(sample.tags) for sample in dataset.samples}


def splits_of(dataset):
    return {sample.name: sample.split for sample in dataset.samples}


def problems(source, **params):
    with pytest.raises(DatasetError) as caught:
        read(source, **params)
    return caught.value.problems


def rows(truth):
    return [tuple(row.values()) for row in truth.table.to_pylist()]
