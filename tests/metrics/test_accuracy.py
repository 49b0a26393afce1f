import pytest

from boxless.metrics.accuracy import accuracies, confusion_matrix


def test_hand_worked_figures():
    confusion = confusion_matrix(actual="aaabc", predicted="aabbd", classes="abcd")
    assert confusion.tolist() == [[2, 1, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    found = accuracies(confusion, "abcd", {"ac": ["a", "c"]})
    assert (found["accuracy"], found["images"]) == (60, 5)
    assert [each["accuracy"] for each in found["classes"].values()] == [pytest.approx(200 / 3), 100, 0, None]
    assert found["groups"] == {"ac": {"accuracy": 50, "images": 4}}
