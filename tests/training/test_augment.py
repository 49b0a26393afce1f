import numpy as np
import pytest

from boxless.kernels.geometry import flip_boxes
from boxless.training import augment
from boxless.training.augment import View


def painted(rng):
    """A black image with a red and a green rectangle, which may overlap, and their boxes."""
    width, height = rng.integers(40, 90, 2)
    pixels, boxes = np.zeros((height, width, 3), np.uint8), {}
    for channel, name in enumerate(["proposals", "pseudo"]):
        x, y = rng.integers(0, [width - 16, height - 16])
        right, bottom = rng.integers([x + 16, y + 16], [width + 1, height + 1])
        pixels[y:bottom, x:right, channel] = 255
        boxes[name] = np.float32([[x, y, right, bottom]])
    return View(pixels, boxes)


def mirror(view):
    return view.moved(view.pixels[:, ::-1], lambda boxes: flip_boxes(boxes, view.size))


def paint_box(plane):
    rows, columns = np.nonzero(plane > 127)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("seed", range(25))
def test_boxes_stay_on_their_paint_through_any_chain(seed):
    rng = np.random.default_rng(seed)
    view = painted(rng)
    moves = [mirror, lambda view: augment.turn(view, int(rng.integers(-4, 5)))]
    for move in rng.choice(moves, 5):
        view = move(view)
    scaled = augment.rescale(view, rng.uniform(0.4, 2.5), multiple=7)
    assert scaled.size[0] % 7 == scaled.size[1] % 7 == 0
    for channel, name in enumerate(["proposals", "pseudo"]):
        assert view.boxes[name][0].tolist() == paint_box(view.pixels[..., channel])
        assert scaled.boxes[name][0] == pytest.approx(paint_box(scaled.pixels[..., channel]), abs=1)


@pytest.mark.parametrize("seed", range(10))
def test_a_mosaic_holds_four_whole_images_with_their_boxes_in_order(seed):
    rng = np.random.default_rng(seed)
    joined = augment.mosaic([painted(rng) for _ in range(4)], (101, 80))
    assert joined.size == (101, 80)
    for place, (x, y) in enumerate([(0, 0), (50, 0), (0, 40), (50, 40)]):
        for channel, name in enumerate(["proposals", "pseudo"]):
            paint = np.add(paint_box(joined.pixels[y : y + 40, x : x + 50, channel]), [x, y, x, y])
            assert joined.boxes[name][place] == pytest.approx(paint, abs=1)


def test_jitter_changes_colours_only_and_keeps_grey_grey():
    rng = np.random.default_rng(0)
    view = painted(rng)
    assert np.array_equal(augment.jitter(view, rng, strength=0).pixels, view.pixels)
    changed = augment.jitter(view, rng)
    assert not np.array_equal(changed.pixels, view.pixels)
    assert changed.boxes is view.boxes
    grey = augment.jitter(View(np.full((4, 4, 3), 100, np.uint8)), rng).pixels
    assert np.ptp(grey) == 0
    assert 60 <= grey[0, 0, 0] <= 140
