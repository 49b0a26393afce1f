import numpy as np
import torch

from boxless.core.params.scenes import SceneAugmentParams
from boxless.training.scene_augment import jitter, random_warps, warp

IMAGE = torch.arange(48, dtype=torch.uint8).reshape(1, 3, 4, 4)


def distinct_views(**options):
    params = SceneAugmentParams(zoom=(1, 1), degrees=0, **options)
    warps = torch.from_numpy(random_warps(100, params, np.random.default_rng(0)))
    return {view.round().byte().numpy().tobytes() for view in warp(IMAGE.expand(100, -1, -1, -1), warps, 4)}


def test_flips_and_turns_give_exactly_the_symmetries_of_a_square():
    image = IMAGE[0].numpy()
    flips = [image, image[:, ::-1], image[:, :, ::-1], image[:, ::-1, ::-1]]
    assert distinct_views(flips=False, turns=False) == {image.tobytes()}
    assert distinct_views(flips=True, turns=False) == {each.tobytes() for each in flips}
    turned = [np.rot90(each, turns, (1, 2)) for each in flips for turns in range(4)]
    assert distinct_views(flips=True, turns=True) == {each.tobytes() for each in turned}


def test_the_papers_crops_stay_inside_an_image_of_224_to_244_px():
    params = SceneAugmentParams(zoom=(1, 244 / 224), degrees=0)
    warps = random_warps(500, params, np.random.default_rng(0))
    sides = 224 / np.sqrt(np.abs(np.linalg.det(warps[:, :, :2])))
    assert 223.9 < sides.min() < 225 and 243 < sides.max() < 244.1
    assert np.abs(warps @ np.array([[1, 1, -1, -1], [1, -1, 1, -1], [1, 1, 1, 1]])).max() <= 1 + 1e-6


def test_rotations_reach_the_given_angle_and_no_further():
    params = SceneAugmentParams(degrees=10, flips=False, turns=False)
    warps = random_warps(500, params, np.random.default_rng(0))
    assert 9.5 < np.abs(np.degrees(np.arctan2(warps[:, 1, 0], warps[:, 0, 0]))).max() <= 10


def test_jitter_scales_flat_grey_within_its_strength():
    torch.manual_seed(0)
    greys = jitter(torch.full((200, 3, 2, 2), 100.0), 0.2)
    assert 80 <= greys.min() < 82 and 118 < greys.max() <= 120
