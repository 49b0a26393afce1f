import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp

from boxless.core.errors import DatasetError
from boxless.core.records import Radiometry
from boxless.data import rasters
from boxless.data.headers import read_header
from boxless.data.rasters import adapt_radiometry, find_images, open_raster, read_image
from tests.data.files import geotiff, pictures, write

RGB = np.random.default_rng(0).integers(1, 256, (30, 40, 3), np.uint8)
BANDS = RGB.transpose(2, 0, 1)
EIGHT = Radiometry()
DEEP = Radiometry(dtype="uint16", low=(0, 0, 0), high=(1020, 1020, 1020))


def read_all(source, radiometry=EIGHT):
    with open_raster(source, radiometry) as raster:
        return raster.read(0, 0, raster.width, raster.height)


@pytest.mark.parametrize(
    ("suffix", "mode"),
    [
        *[(".png", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[(".tif", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[(".bmp", mode) for mode in ("RGB", "RGBA", "L", "P")],
        *[(".JPG", mode) for mode in ("RGB", "L", "CMYK")],
    ],
)
def test_every_kind_reads_as_pillow_shows_it(tmp_path, suffix, mode):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).convert(mode).save(path)
    with Image.open(path) as picture:
        expected = np.asarray(picture.convert("RGB"), int)
    assert np.abs(read_image(path, EIGHT) - expected).max() <= (3 if suffix == ".JPG" else 0)
    header = read_header(path)
    assert (header.width, header.height, header.dtype, header.gsd) == (40, 30, "uint8", None)


def test_windows_and_scales_agree_between_arrays_pictures_and_geotiffs(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    for source in (RGB, tmp_path / "a.png", geotiff(tmp_path / "a.tif", BANDS)):
        with open_raster(source, EIGHT) as raster:
            assert np.array_equal(raster.read(5, 3, 20, 10)[0], RGB[3:13, 5:25])
            half, valid = raster.read(4, 2, 20, 10, scale=0.5)
        assert np.abs(half - RGB[2:12, 4:24].reshape(5, 2, 10, 2, 3).mean((1, 3))).max() <= 0.5
        assert valid.shape == (5, 10)
        assert read_image(source, EIGHT, 0.001).shape == (1, 1, 3)


def test_a_huge_window_is_thinned_while_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(rasters, "LARGEST_READ", 100)
    blocks = RGB[:3, :4].repeat(50, 0).repeat(50, 1)
    assert np.array_equal(
        read_image(geotiff(tmp_path / "a.tif", blocks.transpose(2, 0, 1)), EIGHT, 0.02), RGB[:3, :4]
    )


def test_bands_follow_the_colour_interpretation_or_the_parameter(tmp_path):
    path = geotiff(tmp_path / "a.tif", np.concatenate([BANDS[::-1], BANDS[:2]]), photometric="minisblack")
    assert read_header(path).bands_are_guessed
    assert np.array_equal(read_image(path, Radiometry(bands=(3, 2, 1))), RGB)
    assert np.array_equal(read_image(path, Radiometry(bands=(5,))), RGB[..., [1, 1, 1]])
    with rasterio.open(path, "r+") as file:
        file.colorinterp = [
            ColorInterp.blue,
            ColorInterp.green,
            ColorInterp.red,
            *[ColorInterp.undefined] * 2,
        ]
    assert np.array_equal(read_image(path, EIGHT), RGB)
    with pytest.raises(DatasetError, match="has 5 band"):
        read_image(path, Radiometry(bands=(6,)))


def test_nodata_needs_every_band_and_leaves_bright_pixels_white(tmp_path):
    values = np.uint8([[[255, 255, 9]], [[255, 200, 9]], [[255, 255, 9]]])
    pixels, valid = read_all(geotiff(tmp_path / "a.tif", values, nodata=255))
    assert valid.tolist() == [[False, True, True]]
    assert pixels.tolist() == [[[255, 255, 255], [255, 200, 255], [9, 9, 9]]]


def test_masked_pixels_are_black_and_invalid(tmp_path):
    rgba = np.uint8([[[9, 9, 9, 0], [9, 9, 9, 255]]])
    Image.fromarray(rgba).save(tmp_path / "alpha.png")
    geotiff(tmp_path / "alpha.tif", rgba.transpose(2, 0, 1))
    geotiff(tmp_path / "nan.tif", np.float32([[[np.nan, 9]]]))
    geotiff(tmp_path / "nodata.tif", np.float32([[[3e38, 9]]]), nodata=np.float32(3e38))
    with rasterio.open(geotiff(tmp_path / "mask.tif", np.uint8([[[9, 9]]])), "r+") as file:
        file.write_mask(np.array([[False, True]]))
    for path in find_images([tmp_path]).values():
        pixels, valid = read_all(path, Radiometry(dtype="float32"))
        assert (pixels.tolist(), valid.tolist()) == ([[[0] * 3, [9] * 3]], [[False, True]]), path
    assert read_all(tmp_path / "alpha.tif", Radiometry(bands=(4, 1, 2)))[1].all()  # near infrared, not alpha


def test_the_recorded_stretch_is_used_as_it_is(tmp_path):
    deep = RGB.astype(np.uint16) * 4
    cv2.imwrite(str(tmp_path / "a.png"), deep[..., ::-1])
    assert read_header(tmp_path / "a.png").dtype == "uint16"
    for source in (tmp_path / "a.png", geotiff(tmp_path / "a.tif", deep.transpose(2, 0, 1)), RGB):
        assert np.array_equal(read_image(source, DEEP), RGB)
    assert np.array_equal(read_image(deep.astype(np.float32), DEEP), RGB)
    assert read_image(np.full((4, 4), 40, np.uint16), DEEP).max() == 10  # a dark tile stays dark
    assert read_image((deep / 10_000).astype(np.float32), DEEP).max() > 150  # other units are fitted anew


def test_an_8_bit_model_stretches_16_bit_input_once_and_says_so(tmp_path, capsys):
    dark, bright = np.full((1, 20, 20), 400, np.uint16), np.full((1, 20, 20), 2000, np.uint16)
    with open_raster(geotiff(tmp_path / "scene.tif", np.dstack([dark, bright])), EIGHT) as raster:
        levels = [raster.read(x, 0, 20, 20)[0].max() for x in (0, 20)]
    assert levels[0] < 30 < 200 < levels[1]
    assert "trained on uint8" in capsys.readouterr().err
    tiles = [geotiff(tmp_path / "dark.tif", dark), geotiff(tmp_path / "bright.tif", bright)]
    shared = adapt_radiometry(EIGHT, [*tiles, write(tmp_path / "broken.tif", "")])
    assert [read_image(tile, shared).max() for tile in tiles] == levels
    assert capsys.readouterr().err.count("note:") == 1


@pytest.mark.parametrize(
    ("place", "metres"),
    [
        ({}, 0.5),
        ({"crs": "EPSG:2263", "step": 1}, 0.3048),  # feet
        ({"crs": "EPSG:3857", "step": 1, "north": 8_399_738}, 0.5),  # 60 degrees north
        ({"crs": "EPSG:4326", "step": 1e-5, "west": 3, "north": 60}, (1.113 * 0.557) ** 0.5),
    ],
)
def test_gsd_is_in_ground_metres(tmp_path, place, metres):
    assert read_header(geotiff(tmp_path / "a.tif", BANDS, **place)).gsd == pytest.approx(metres, rel=2e-3)


def test_a_world_file_places_a_png_and_counts_in_its_digest(tmp_path):
    pictures(tmp_path, "a.png")
    before = read_header(tmp_path / "a.png").digest
    write(tmp_path / "a.pgw", "2\n0\n0\n-2\n101\n199\n")
    with open_raster(tmp_path / "a.png", EIGHT) as raster:
        assert raster.transform[:6] == (2, 0, 100, 0, -2, 200)
    assert read_header(tmp_path / "a.png").digest != before


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.bmp", "a.tif"])
def test_a_truncated_image_is_refused(tmp_path, name):
    pictures(tmp_path, name, size=(200, 200))
    path = write(tmp_path / name, (tmp_path / name).read_bytes()[:5000])
    for read in (read_header, read_all):
        with pytest.raises(DatasetError, match=f"{name}: cannot be read"):
            read(path)


def test_a_vrt_under_a_picture_name_is_refused(tmp_path):
    text = (
        '<VRTDataset rasterXSize="2" rasterYSize="2"><VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    assert read_image(write(tmp_path / "a.vrt", text), EIGHT).shape == (2, 2, 3)
    with pytest.raises(DatasetError, match="cannot be read"):
        read_image(write(tmp_path / "a.tif", text), EIGHT)


def test_bands_first_arrays_are_refused():
    with pytest.raises(DatasetError, match="height, width, bands"):
        read_image(BANDS, EIGHT)


def test_plain_pictures_do_not_load_gdal(tmp_path):
    pictures(tmp_path, "a.jpg")
    code = (
        "import sys, pathlib; from boxless.data import checks, rasters as r;"
        "r.read_image(pathlib.Path('a.jpg'), r.Radiometry()); sys.exit('rasterio' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == 0


def test_find_images_gives_each_its_own_name(tmp_path):
    pictures(tmp_path, "a/1.jpg", "a/in/2.PNG", "b/1.jpg")
    (tmp_path / "a/loop").symlink_to(tmp_path / "a")
    assert list(find_images([tmp_path / "a"])) == ["1.jpg", "in/2.PNG"]
    assert list(find_images([tmp_path / "a", tmp_path / "b/1.jpg"])) == ["a/1.jpg", "a/in/2.PNG", "b/1.jpg"]
    with pytest.raises(DatasetError, match="no such file"):
        find_images([tmp_path / "c"])
