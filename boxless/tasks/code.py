"""Writes a digest of each step's code, so that an upgrade reruns the steps that it changed."""

from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.tasks.fingerprint import code_fingerprint
from boxless.tasks.graph import CODE, STEPS
from boxless.tasks.project import Project


def run(project: Project[Params]) -> None:
    for step in STEPS[project.params.task]:
        write_text(code_fingerprint(step.import_name), project.root / CODE / step.name)
