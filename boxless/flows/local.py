"""Runs steps on this machine. The paper's method can take weeks on a CPU, so it first says how long."""

from pathlib import Path

from boxless.core.params import DetectParams, Params
from boxless.flows.dvc import Dvc, Outcome
from boxless.flows.processes import Log, python, relay
from boxless.tasks.nodes import Node, leading_to, nodes

COSTLY = ("proposals", "features", "train", "predict")


class LocalSteps:
    def __init__(self, root: Path, params: Params, until: str | None, log: Log) -> None:
        self.dvc, self.log = Dvc(root), log
        self.planned = [node.name for node in (leading_to(params, until) if until else nodes(params))]
        is_paper = isinstance(params, DetectParams) and params.model.mil != "heatmap"
        self.owes_forecast = is_paper and params.runtime.device != "cuda"

    def reproduce(self, node: Node) -> Outcome:
        if self.owes_forecast and node.step.name in COSTLY:
            outcome = self.dvc.reproduce(node.name, "--single-item", log=self.log, ask_only=True)
            if outcome is not Outcome.STALE:
                return outcome
            self.owes_forecast = False
            # Its own process gives the memory back. If it fails, the step at fault will say why.
            remaining = self.planned[self.planned.index(node.name) :]
            relay(python("boxless.tasks.forecast", *remaining), self.dvc.root, {}, self.log)
        return self.dvc.reproduce(node.name, "--single-item", log=self.log)
