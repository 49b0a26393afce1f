"""Fit the object bank's SVM to the trained network's scores of the training split."""

from boxless.core.params import SceneParams
from boxless.data.model_folder import save_weights
from boxless.tasks.project import Project
from boxless.tasks.scenes import labelled, train_bank, trained_weights


def run(project: Project[SceneParams]) -> None:
    bank = train_bank(project, trained_weights(project), labelled(project, "train"))
    save_weights(bank, project.artifact("bank.safetensors"))
