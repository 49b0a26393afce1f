"""Train the scene network on the training split."""

from boxless.core.params import SceneParams
from boxless.data.model_folder import save_weights
from boxless.tasks.project import Project
from boxless.tasks.scenes import check_labels, labelled, train_network
from boxless.training.trainer import is_main_rank, write_log


def run(project: Project[SceneParams]) -> None:
    check_labels(project)
    weights, rows = train_network(project, labelled(project, "train"), "train")
    if is_main_rank():
        save_weights(weights, project.artifact("train", "weights.safetensors"))
        write_log(rows, project.artifact("train", "log.csv"))
