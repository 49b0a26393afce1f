"""Write the model folder, after a finish in which the network also learns the `val` images."""

import math

from torch import Tensor

from boxless.core.params import SceneParams
from boxless.data.model_folder import ModelCard, save_model
from boxless.models.dwsl import SceneNet
from boxless.tasks.project import Image, Project
from boxless.tasks.scenes import (
    finishing_labels,
    labelled,
    scenes_of,
    train_bank,
    train_network,
    trained_weights,
)
from boxless.training.scenes import fit_scenes
from boxless.training.trainer import is_main_rank, step_count


def run(project: Project[SceneParams]) -> None:
    seen, unseen = labelled(project, "train"), finishing_labels(project)
    weights = _finish(project, seen, unseen) if unseen else trained_weights(project, with_bank=True)
    if is_main_rank():
        if unseen:
            weights |= train_bank(project, weights, seen | unseen)
        save_model(ModelCard.model_validate(project.card_fields()), weights, project.root / "model")


def _finish(
    project: Project[SceneParams], seen: dict[Image, int], unseen: dict[Image, int]
) -> dict[str, Tensor]:
    params = project.params
    if params.model.head == "moments":  # its one layer is learnt afresh in seconds
        return train_network(project, seen | unseen, "finish")[0]
    net = SceneNet(params, len(project.classes), pretrained=False)
    net.load_state_dict(trained_weights(project))
    # The new images have catching up to do, so they repeat until they fill about a third of each batch.
    repeats = max(1, round(len(seen) / len(unseen) / 2))
    scenes = scenes_of(project, seen) + repeats * scenes_of(project, unseen)
    schedule = params.schedule.model_copy(
        update={
            "steps": None,
            "epochs": 1,  # at the least, so that every image is met
            "min_steps": math.ceil(params.finish.share * step_count(params.schedule, len(seen))),
            "lr": params.schedule.lr * params.finish.lr_factor,
        }
    )
    fit_scenes(net, scenes, params.model_copy(update={"schedule": schedule}), "finish", project.checkpoints)
    return net.state_dict()
