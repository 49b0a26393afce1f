"""What the classifier's steps share: labelled images, and the network's scores of them."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from boxless.core.errors import DatasetError
from boxless.core.params import SceneParams
from boxless.data.model_folder import ModelCard
from boxless.data.rasters import read_image
from boxless.inference.classifier import ImageClassifier, scene_net
from boxless.models.bank import fit_bank
from boxless.models.device import Compute
from boxless.models.moments import MomentNet
from boxless.models.views import View
from boxless.tasks.descriptions import descriptions
from boxless.tasks.fingerprint import fingerprint
from boxless.tasks.guard import unchanged_images
from boxless.tasks.per_image import per_image
from boxless.tasks.project import Image, Project
from boxless.training.moments import Described, fit_moments, read_descriptions
from boxless.training.ranks import join_ranks, rank, rank_count
from boxless.training.scenes import Scene, fit_scenes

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


def train_network(
    project: Project[SceneParams], labels: dict[Image, int], name: str
) -> tuple[dict[str, Tensor], list[dict[str, float]]]:
    """Learn `labels` from the backbone's published weights. Returns the weights and the log's rows."""
    params, card = project.params, ModelCard.model_validate(project.card_fields())
    # With `weights: random`, stored descriptions must come from one network whatever the seed.
    torch.manual_seed(0 if params.model.head == "moments" else params.seed)
    net = scene_net(params, len(card.classes), card.tile, pretrained=True)
    if isinstance(net, MomentNet):
        if rank_count() > 1:  # each describes a share on its own GPU, and finds the rest in the store
            join_ranks(Compute.choose(params.runtime).device)
            descriptions(project, net, list(labels)[rank() :: rank_count()], net.size)
        paths = descriptions(project, net, list(labels), net.size)
        scenes = [Described(each.name, labels[each], path) for each, path in zip(labels, paths, strict=True)]
        rows = fit_moments(net.head, scenes, params, name, project.checkpoints)
    else:
        rows = fit_scenes(net, scenes_of(project, labels), params, name, project.checkpoints)
    return net.state_dict(), rows


def trained_weights(project: Project[SceneParams], with_bank: bool = False) -> dict[str, Tensor]:
    weights = load_file(project.artifact("train", "weights.safetensors"))
    return weights | load_file(project.artifact("bank.safetensors")) if with_bank else weights


def make_classifier(project: Project[SceneParams], weights: dict[str, Tensor]) -> ImageClassifier:
    card = ModelCard.model_validate(project.card_fields())
    return ImageClassifier(card, weights, Compute.choose(project.params.runtime))


def size_scores(
    project: Project[SceneParams], classifier: ImageClassifier, images: Sequence[Image], name: str
) -> Tensor:
    """[N, sizes, C]. Images are scored in batches and stored singly, so that the step resumes."""
    if isinstance(classifier.net, MomentNet) and images:
        return _moment_scores(project, classifier, classifier.net, images)
    largest = max((image.width * image.height for image in images), default=1)
    count = max(1, PIXELS_PER_READ // max(largest, classifier.net.size**2))
    places = {image: divmod(place, count) for place, image in enumerate(images)}

    @lru_cache(maxsize=2)  # the batch at hand survives a visit to a later copy of one of its images
    def batch_scores(batch: int) -> Tensor:
        chosen = images[batch * count : (batch + 1) * count]
        with unchanged_images(chosen):
            return classifier.size_scores([read_image(image.path, project.radiometry) for image in chosen])

    def score(image: Image, path: Path) -> None:
        batch, row = places[image]
        np.save(path, batch_scores(batch)[row : row + 1].numpy())

    paths = per_image(project, name, images, _scores_key(project, classifier), score, ".npy")
    return torch.cat([classifier.size_scores([]), *(torch.from_numpy(np.load(path)) for path in paths)])


@torch.no_grad()
def _moment_scores(
    project: Project[SceneParams], classifier: ImageClassifier, net: MomentNet, images: Sequence[Image]
) -> Tensor:
    def scores(side: int, view: View) -> Tensor:
        paths = descriptions(project, net, images, side, view)
        return torch.cat([net.head(read_descriptions([path]).to(net.head.bias)) for path in paths]).cpu()

    by_size = [torch.stack([scores(side, view) for view in classifier.views]) for side in classifier.sizes]
    return torch.stack(by_size, dim=2).mean(0)


def _scores_key(project: Project[SceneParams], classifier: ImageClassifier) -> str:
    """All that an image's scores depend on besides its pixels."""
    params, weights = project.params, hashlib.sha256()
    for value in classifier.net.state_dict().values():
        weights.update(value.cpu().numpy().tobytes())
    settings = (params.backbone, params.model, params.predict, classifier.sizes, str(classifier.compute))
    return fingerprint(weights.hexdigest(), project.radiometry, settings)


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
