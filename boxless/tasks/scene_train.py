"""Fine-tune the scene network on the training split."""

import torch

from boxless.core.params import SceneParams
from boxless.data.model_folder import save_weights
from boxless.models.dwsl import SceneNet
from boxless.tasks.project import Project
from boxless.tasks.scenes import check_labels, labelled, scenes_of
from boxless.training.scenes import fit_scenes
from boxless.training.trainer import is_main_rank, write_log


def run(project: Project[SceneParams]) -> None:
    check_labels(project)
    torch.manual_seed(project.params.seed)
    net = SceneNet(project.params, len(project.classes))
    scenes = scenes_of(project, labelled(project, "train"))
    rows = fit_scenes(net, scenes, project.params, "train", project.checkpoints)
    if is_main_rank():
        save_weights(net.state_dict(), project.artifact("train", "weights.safetensors"))
        write_log(rows, project.artifact("train", "log.csv"))
