"""What the classifier's steps share: labelled images, and the network's scores of them."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from boxless.core.errors import DatasetError
from boxless.core.params import SceneParams
from boxless.core.progress import track
from boxless.data.model_folder import ModelCard
from boxless.data.rasters import read_image
from boxless.inference.classifier import ImageClassifier
from boxless.models.bank import fit_bank
from boxless.models.device import Compute
from boxless.tasks.project import Image, Project
from boxless.training.scenes import Scene

PIXELS_PER_READ = 2**22  # bounds the decoded images held at once


def check_labels(project: Project[SceneParams]) -> None:
    problems = [
        f"{name}: has {len(tags)} tags; a classifier needs exactly one per image, or train a detector"
        for name, tags in project.tag_names.items()
        if len(tags) != 1
    ]
    if len(project.classes) < 2:
        problems.append(
            f"the training images show only {', '.join(project.classes) or 'no class'}; "
            "a classifier needs images of two classes or more"
        )
    if problems:
        raise DatasetError(problems)


def labelled(project: Project[SceneParams], split: str) -> dict[Image, int]:
    """A split's images with their class numbers, less those of a class that the training split lacks."""
    numbers = {name: number for number, name in enumerate(project.classes)}
    tags = {image: project.tag_names[image.name][0] for image in project.split(split)}
    return {image: numbers[tag] for image, tag in tags.items() if tag in numbers}


def scenes_of(project: Project[SceneParams], labels: dict[Image, int]) -> list[Scene]:
    return [
        Scene(image.name, label, partial(read_image, image.path, project.radiometry))
        for image, label in labels.items()
    ]


def trained_weights(project: Project[SceneParams], with_bank: bool = False) -> dict[str, Tensor]:
    weights = load_file(project.artifact("train", "weights.safetensors"))
    return weights | load_file(project.artifact("bank.safetensors")) if with_bank else weights


def make_classifier(project: Project[SceneParams], weights: dict[str, Tensor]) -> ImageClassifier:
    card = ModelCard.model_validate(project.card_fields())
    return ImageClassifier(card, weights, Compute.choose(project.params.runtime))


def size_scores(
    project: Project[SceneParams], classifier: ImageClassifier, images: Sequence[Image], name: str
) -> Tensor:
    """[N, sizes, C]"""
    largest = max((image.width * image.height for image in images), default=1)
    count = max(1, PIXELS_PER_READ // max(largest, classifier.net.size**2))
    starts, scores = range(0, len(images), count), [classifier.size_scores([])]
    for start in track(starts, f"{name}, batches", len(starts)):
        pixels = [read_image(image.path, project.radiometry) for image in images[start : start + count]]
        scores.append(classifier.size_scores(pixels))
    return torch.cat(scores)


def train_bank(
    project: Project[SceneParams], weights: dict[str, Tensor], labels: dict[Image, int]
) -> dict[str, Tensor]:
    """The object bank's weights for a network; none unless `bank.sizes` asks for one."""
    if not project.params.bank.sizes:
        return {}
    scores = size_scores(project, make_classifier(project, weights), list(labels), "bank")
    return fit_bank(scores, np.array(list(labels.values())), project.params.bank.cost)


def finishing_labels(project: Project[SceneParams]) -> dict[Image, int]:
    """The `val` images that the saved model learns from once they are scored.

    With a test split there are none, so that the test figure is that of the saved model.
    """
    wanted = project.params.finish.share and not project.split("test")
    return labelled(project, "val") if wanted else {}
