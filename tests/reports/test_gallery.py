import numpy as np

from boxless.core.records import Detections, Radiometry
from boxless.data.rasters import open_raster
from boxless.reports.cases import Case, choose_cases
from boxless.reports.gallery import FOUND, SIDE, case_picture
from boxless.reports.overlays import draw_detections

NO_TRUTH = np.zeros((0, 4), np.float32)


def case(name, box, score, truth=NO_TRUTH):
    found = Detections(np.array([box], np.float32), np.array([score], np.float32), np.zeros(1, np.int64))
    return Case(name, True, found, np.array(truth, np.float32), 0.5)


def test_a_sure_box_in_the_wrong_place_is_a_miss_where_annotations_say_so():
    right = [case(str(n), (0, 0, 9, 9), 0.99 - n / 100, [(0, 0, 10, 10)]) for n in range(4)]
    rows = choose_cases([case("wrong", (0, 0, 9, 9), 0.9, [(50, 50, 60, 60)]), *right])
    assert [[each.image for each in row] for row in rows.values()] == [["0", "1", "2"], ["3"], ["wrong"], []]


def test_a_large_image_is_shown_around_its_best_box_with_the_heat_in_register():
    pixels, heat = np.zeros((1000, 3000, 3), np.uint8), np.zeros((10, 30), np.float32)
    pixels[100:200, 2500:2600], heat[1, 25] = (0, 0, 200), 1
    with open_raster(pixels, Radiometry()) as raster:
        picture = case_picture(raster, case("a", (2500, 100, 2600, 200), 0.9), heat)
    left, right = picture[:, :SIDE], picture[:, -SIDE:]
    centre = np.array([150, 400]) * SIDE / 800  # the part shown is 800 px from (2150, 0)
    for marked in ((left == (0, 0, 200)).all(axis=2), (left == FOUND).all(axis=2), right[..., 0] > 100):
        np.testing.assert_allclose(np.argwhere(marked).mean(axis=0) + 0.5, centre, atol=1.5)


def test_names_do_not_hide_crowded_objects():
    boxes = np.array([(10, top, 70, top + 20) for top in (30, 50, 70)], np.float32)
    found = Detections(boxes, np.array([0.9, 0.8, 0.7], np.float32), np.zeros(3, np.int64))
    picture = draw_detections(np.zeros((100, 100, 3), np.uint8), found, ["tank"])
    assert picture[20:28, 12:40].any()
    assert not any(picture[top + 3 : top + 17, 13:67].any() for top in (30, 50, 70))
