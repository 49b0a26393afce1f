import numpy as np
import pyarrow as pa
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import average_precision_score

from boxless.data.tables import DETECTIONS, TRUTH, class_scores_table, proposals_table
from boxless.metrics.detection import (
    average_precisions,
    corloc,
    proposal_recall,
    summarise,
    tag_curves,
    voc_curves,
)
from boxless.metrics.matching import FALSE, HIT, IGNORED, match

EMPTY = (None,) * 6  # the rest of the row of an annotated image with no object


def table(schema, *rows):
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=True)) for row in rows], schema)


def square(place):
    return (20 * place, 0, 20 * place + 10, 10)


def ship(place, image="a", difficult=False):
    return (image, "ship", *square(place), difficult)


def guess(place, score, image="a"):
    return (image, "ship", score, *square(place))


def aps(detections, truth):
    curve = voc_curves(table(DETECTIONS, *detections), table(TRUTH, *truth))["ship"]
    return pytest.approx((curve.ap_voc07(), curve.ap_all_points()))


def test_a_second_hit_on_one_box_is_false():
    # hit, duplicate, hit: precision 1 up to recall 1/2 (six of the eleven points), then 2/3
    found = [guess(0, 0.9), guess(0, 0.8), guess(1, 0.7)]
    assert aps(found, [ship(0), ship(1)]) == ((6 + 5 * 2 / 3) / 11, (1 + 2 / 3) / 2)


def test_difficult_boxes_are_neither_required_nor_punished():
    found = [guess(1, 0.9), guess(1, 0.8), guess(0, 0.7)]
    assert aps(found, [ship(0), ship(1, difficult=True), ship(2, difficult=True)]) == (1, 1)


def test_precision_is_interpolated_from_the_right():
    # false, hit, hit of three: 1/2 is lifted to 2/3, which holds up to recall 2/3 (seven points)
    found = [guess(9, 0.9), guess(0, 0.8), guess(1, 0.7)]
    assert aps(found, [ship(0), ship(1), ship(2)]) == (7 * 2 / 3 / 11, 4 / 9)


def test_a_recall_of_exactly_three_tenths_reaches_that_point():
    found = [guess(place, 0.5) for place in range(3)]
    assert aps(found, [ship(place) for place in range(10)]) == (4 / 11, 0.3)


def test_ties_go_by_image_name_whatever_the_order_of_the_file():
    truth = [("a", *EMPTY), ship(0, "b")]
    found = [guess(0, 0.5, "a"), guess(0, 0.5, "b")]
    assert aps(found, truth) == (0.5, 0.5)
    assert aps(found[::-1], truth[::-1]) == (0.5, 0.5)


def test_no_detections_score_zero():
    truth = table(TRUTH, ship(0))
    nothing = DETECTIONS.empty_table()
    assert list(average_precisions(nothing, truth).values()) == [{"ship": 0}] * 3
    assert corloc(nothing, truth) == proposal_recall([], truth) == {"ship": 0}


@pytest.mark.parametrize("rows", [[], [("a", *EMPTY)], [ship(0, difficult=True)]])
def test_classes_without_an_object_that_counts_get_no_figure(rows):
    found, truth = table(DETECTIONS, guess(0, 1)), table(TRUTH, *rows)
    proposals = proposals_table({"a": np.float32([square(0)])}).to_batches()
    others = {"corloc": corloc(found, truth), "recall": proposal_recall(proposals, truth)}
    assert summarise(average_precisions(found, truth) | others) == {"classes": {}}


def test_each_row_gets_its_outcome():
    truth = table(TRUTH, ship(0), ("empty", *EMPTY), ship(1, difficult=True), ship(2), ship(3))
    cases = [
        (guess(0, 0.2), FALSE),  # the better one below takes the box
        (guess(0, 0.9), HIT),
        (guess(1, 0.9), IGNORED),
        (guess(0, 0.9, "empty"), FALSE),
        (guess(0, 0.9, "unannotated"), IGNORED),
        (("a", "plane", 0.9, *square(2)), FALSE),
        (("a", "ship", 0.9, 40, 0, 45, 10), FALSE),  # IoU 0.5 exactly
        (("a", "ship", 0.9, 60, 0, 65.1, 10), HIT),
    ]
    found = table(DETECTIONS, *(row for row, _ in cases))
    assert match(found, truth).tolist() == [outcome for _, outcome in cases]


def test_a_detection_never_falls_back_on_its_second_best_box():
    truth = table(TRUTH, ship(0), ("a", "ship", 1, 0, 11, 10, False))
    assert match(table(DETECTIONS, guess(0, 0.9), guess(0, 0.8)), truth).tolist() == [HIT, FALSE]


def test_corloc_looks_at_the_top_box_of_each_image_with_the_class():
    truth = [*(ship(0, image) for image in "abcd"), ship(1), ship(1, "c", difficult=True), ("e", *EMPTY)]
    found = [
        *(guess(0, 0.1), guess(1, 0.2)),  # two hits count once
        *(guess(0, 0.8, "b"), guess(5, 0.9, "b")),  # the top box misses
        *(guess(1, 0.9, "c"), guess(0, 0.8, "c")),  # the difficult box is passed over
        guess(0, 0.9, "e"),
    ]
    assert corloc(table(DETECTIONS, *found), table(TRUTH, *truth)) == {"ship": 2 / 4}


@pytest.mark.parametrize("batch", [1, 2, 100])
def test_proposal_recall_is_the_same_in_batches_of_any_size(batch):
    truth = table(TRUTH, ship(0), ship(1), ship(2, difficult=True), ship(0, "b"), ship(3, "b"))
    boxes = {"a": [square(0), square(3), (20, 0, 25, 10)], "c": [square(0)], "b": [square(3)]}
    proposals = proposals_table({image: np.float32(each) for image, each in boxes.items()})
    assert proposal_recall(proposals.to_batches(batch), truth) == {"ship": 2 / 4}


@pytest.mark.parametrize("seed", range(5))
def test_tag_ap_agrees_with_scikit_learn_on_tied_scores(seed):
    rng = np.random.default_rng(seed)
    scores, present = rng.integers(0, 6, (40, 2)).astype(np.float32), rng.random(40) < 0.4
    scored = class_scores_table({str(row): each for row, each in enumerate(scores)}, ["ship", "never"])
    curves = tag_curves(scored, {str(row): ["ship"] * int(present[row]) for row in range(30)})
    assert list(curves) == ["ship"]
    expected = average_precision_score(present[:30], scores[:30, 0])
    assert curves["ship"].ap_uninterpolated() == pytest.approx(expected)


def test_coco_ap_of_one_box_counts_the_thresholds_that_it_passes():
    found = table(DETECTIONS, ("a", "ship", 0.9, 0, 0, 7.2, 10))  # IoU 0.72 passes five of the ten
    assert average_precisions(found, table(TRUTH, ship(0)))["map_coco"] == pytest.approx({"ship": 0.5})


def test_agrees_with_a_plain_run_of_pycocotools():
    rng = np.random.default_rng(0)
    labels, objects, results = ["plane", "ship"], [], []
    for image, label, place in np.ndindex(11, 2, 3):  # 33 objects a class: no recall falls on a hundredth
        box = {"image_id": image, "category_id": label, "bbox": [200 * place, 0, 50, 50]}
        objects.append({**box, "id": len(objects) + 1, "area": 2500, "iscrowd": 0})
        for _ in range(rng.integers(3)):
            moved = (box["bbox"] + rng.integers(-80, 80, 4) / 8).tolist()
            results.append({**box, "bbox": moved, "score": rng.random()})
    reference = COCO()
    images = [{"id": image} for image in range(11)]
    reference.dataset = {
        "info": {},
        "images": images,
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": objects,
    }
    reference.createIndex()
    expected = COCOeval(reference, reference.loadRes(results), "bbox")
    expected.evaluate(), expected.accumulate(), expected.summarize()

    def named(row):
        return str(row["image_id"]), labels[row["category_id"]]

    def edges(x, y, width, height):
        return x, y, x + width, y + height

    truth = table(TRUTH, *((*named(row), *edges(*row["bbox"]), False) for row in objects))
    found = table(DETECTIONS, *((*named(row), row["score"], *edges(*row["bbox"])) for row in results))
    assert 0.1 < expected.stats[0] < expected.stats[1] < 0.9
    assert summarise(average_precisions(found, truth))["map_coco"] == pytest.approx(
        100 * expected.stats[0], abs=1e-3
    )
    at_half = [curve.sampled(100).mean() for curve in voc_curves(found, truth).values()]
    assert np.mean(at_half) == pytest.approx(expected.stats[1])
