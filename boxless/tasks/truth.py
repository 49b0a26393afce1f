"""Step `truth`: the annotated boxes, in an artifact that only evaluation and the report read."""

from boxless.core.params import DetectParams
from boxless.data.findings import Findings
from boxless.data.readers import read_listing
from boxless.data.tables import write_table
from boxless.data.truth import read_scoring_truth
from boxless.tasks.project import Project


def run(project: Project[DetectParams]) -> None:
    params = project.params.data
    sizes = {image.name: (image.width, image.height) for image in project.images}
    boxes = project.root / params.boxes if params.boxes else None
    truth = read_scoring_truth(read_listing(project.root / params.source, "tags", Findings()), boxes, sizes)
    write_table(truth.table, project.artifact("truth.parquet"))
