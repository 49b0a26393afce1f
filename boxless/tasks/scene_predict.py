"""Class probabilities of the held-out images, from the network that has not seen them."""

from boxless.core.params import SceneParams
from boxless.data.tables import class_scores_table, write_table
from boxless.tasks.project import Project
from boxless.tasks.scenes import make_classifier, size_scores, trained_weights


def run(project: Project[SceneParams]) -> None:
    images = project.split("val") + project.split("test")
    classifier = make_classifier(project, trained_weights(project, with_bank=True))
    scores = size_scores(project, classifier, images, "predict")
    without_bank = scores[: len(images) if classifier.bank else 0, 0].softmax(1).numpy()  # empty without one
    for name, rows in (("scores", classifier.probabilities(scores)), ("scores_without_bank", without_bank)):
        by_image = {image.name: row for image, row in zip(images, rows, strict=False)}
        write_table(class_scores_table(by_image, project.classes), project.artifact(f"{name}.parquet"))
