import numpy as np
import pytest

from boxless.core.records import Detections, Radiometry
from boxless.data.rasters import open_raster
from boxless.inference.raster_boxes import detect_raster
from boxless.inference.seams import join_windows
from boxless.inference.windows import cell_windows, overlapping_windows
from tests.inference.painted import ExactDetector, paint, write_geotiff


def search(source, detector=None, **sizes):
    detector = detector or ExactDetector()
    with open_raster(source, Radiometry()) as raster:
        return sorted(map(tuple, detect_raster(raster, detector, detector.block, **sizes).boxes.tolist()))


@pytest.mark.parametrize("seed", range(20))
def test_cores_cover_the_raster_once_and_windows_stay_inside(seed):
    width, height, side = np.random.default_rng(seed).integers((1, 1, 8), (500, 500, 200)).tolist()
    for windows in (overlapping_windows(width, height, side, side // 4), cell_windows(width, height, side)):
        cover = np.zeros((height, width), int)
        for window in windows:
            (x1, y1, x2, y2), (left, top, right, bottom) = window.box, window.core
            assert 0 <= x1 <= left < right <= x2 <= min(width, x1 + side)
            assert 0 <= y1 <= top < bottom <= y2 <= min(height, y1 + side)
            cover[top:bottom, left:right] += 1
        assert (cover == 1).all()


def test_windows_shrink_rather_than_overlap_more():
    assert [window.box for window in overlapping_windows(210, 90, 200, 50)] == [
        (0, 0, 130, 90),
        (80, 0, 210, 90),
    ]


@pytest.mark.parametrize("size", [(200, 200), (37, 5), (1, 1)])
def test_an_image_within_a_block_is_one_call(size):
    detector = ExactDetector()
    assert search(paint(*size, [(0, 0, 1, 1)]), detector) == [(0, 0, 1, 1)]
    assert detector.shapes == [size[::-1]]


def test_the_right_and_bottom_strips_are_searched():
    boxes = [(0, 0, 4, 4), (100, 398, 120, 403), (497, 100, 501, 130), (498, 400, 501, 403)]
    assert search(paint(501, 403, boxes)) == boxes


@pytest.mark.parametrize("length", [6, 45, 90, 260])  # the overlap is 50 and a block 200
def test_an_object_gives_one_box_wherever_it_crosses_the_seams(length):
    for corner in range(60, 230, 7):
        box = (corner, corner - 20, corner + length, corner - 20 + length)
        assert search(paint(500, 500, [box])) == [box]


def test_two_objects_that_touch_give_two_boxes_wherever_they_meet():
    for x in range(120, 230, 5):
        boxes = [(x - 70, 150, x, 190), (x, 150, x + 70, 190)]
        assert search(paint(500, 350, boxes)) == boxes


@pytest.mark.parametrize("resizes", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_crowded_rasters_come_back_exactly(seed, resizes):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(210, 700, 2).tolist()
    xs, ys = (np.unique([0, *rng.integers(0, side, 9), side]).tolist() for side in (width, height))
    cells = [(xs[i], ys[j], xs[i + 1], ys[j + 1]) for i in range(len(xs) - 1) for j in range(len(ys) - 1)]
    boxes = [cell for cell in cells if rng.random() < 0.6]
    detector = ExactDetector(score=lambda box: rng.uniform(0.1, 1))
    assert search(paint(width, height, boxes), detector, resizes=resizes) == boxes
    assert not resizes or set(detector.shapes) == {(200, 200)}


def one(box, score, label=0):
    return Detections(np.array([box], np.float32), np.array([score], np.float32), np.array([label]))


def test_views_that_differ_a_little_give_the_surer_one():
    left, right = overlapping_windows(350, 100, 200, 50)  # they share x from 150 to 200; the seam is at 175
    # Each view has its centre in the other window's core.
    found = join_windows(
        {left: one((163, 10, 191, 40), 0.6), right: one((160, 12, 188, 41), 0.8)}, 350, 100, 4
    )
    assert found.boxes.tolist() == [[160, 12, 188, 41]]
    assert found.scores.tolist() == pytest.approx([0.8])


def test_a_whole_view_outranks_a_surer_piece_and_classes_never_merge():
    left, right = overlapping_windows(350, 100, 200, 50)
    whole, piece = (120, 10, 180, 70), (152, 15, 180, 65)
    assert join_windows({left: one(whole, 0.5), right: one(piece, 0.9)}, 350, 100, 4).boxes.tolist() == [
        [*whole]
    ]
    both = {left: one((160, 10, 188, 40), 0.5), right: one((162, 10, 190, 40), 0.9, label=1)}
    assert join_windows(both, 350, 100, 4).labels.tolist() == [1, 0]


@pytest.mark.parametrize(("scale", "zoom"), [(0.5, 1), (2, 1), (1, 2), (0.37, 1.5)])
def test_resampled_boxes_land_on_the_source_pixels(scale, zoom):
    boxes = [(20, 30, 80, 70), (150, 380, 420, 440), (500, 100, 560, 180), (840, 560, 900, 600)]
    detector = ExactDetector(numbered=False)
    found = search(paint(900, 600, boxes), detector, scale=scale, zoom=zoom)
    np.testing.assert_allclose(found, boxes, atol=1 / (scale * zoom))
    assert 0.6 * 200 * zoom < np.max(detector.shapes) <= 200 * zoom


def test_nodata_costs_the_detector_little(tmp_path):
    boxes = [(110, 110, 130, 140), (620, 130, 650, 150), (1520, 1420, 1560, 1450)]
    painted, pixels = paint(1800, 1800, boxes), np.zeros((1800, 1800, 3), np.uint8)
    for x, y in ((100, 100), (600, 100), (1500, 1400)):
        pixels[y : y + 80, x : x + 80] = painted[y : y + 80, x : x + 80]
    detector = ExactDetector()
    detector.block = 1100
    assert search(write_geotiff(tmp_path / "a.tif", pixels, nodata=0), detector) == boxes
    assert detector.shapes == [(80 + 64, 80 + 64)] * 3


def test_a_raster_of_nodata_alone_is_never_searched(tmp_path):
    detector = ExactDetector()
    assert (
        search(write_geotiff(tmp_path / "a.tif", np.zeros((300, 300, 3), np.uint8), nodata=0), detector) == []
    )
    assert detector.shapes == []


def test_a_box_on_nodata_is_dropped_but_not_one_on_a_bright_object(tmp_path):
    pixels = paint(150, 150, [(10, 10, 50, 50)])
    pixels[15:45, 15:45] = pixels[100:, 100:] = 255  # a saturated roof, and a corner outside the survey
    path = write_geotiff(tmp_path / "a.tif", pixels, nodata=255)
    assert search(path, ExactDetector(numbered=False)) == [(10, 10, 50, 50)]
