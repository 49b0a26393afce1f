"""The pipeline as a Prefect flow: one task per DVC stage, which ends Cached unless DVC had to run it."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.logging.loggers import PrefectLogAdapter
from prefect.states import Completed

from boxless.core.errors import RunError
from boxless.core.params import Params
from boxless.core.params.load import read_params
from boxless.core.progress import duration, say
from boxless.flows.dvc import Outcome
from boxless.flows.folder import release_results
from boxless.flows.processes import Interrupted
from boxless.reports.summary import markdown_summary
from boxless.tasks.nodes import Node, leading_to, nodes

Reproduce = Callable[[Node], Outcome]
RETRIES = 2
LOGGER = "boxless"  # tells our lines from Prefect's own


def log(line: str) -> None:
    say(line)
    cast(PrefectLogAdapter, get_run_logger()).getChild(LOGGER).info("%s", line)


def _was_interrupted(_task: object, _run: object, state: State[Any]) -> bool:
    if isinstance(state.data, Interrupted):
        say(f"{state.data}; trying again")
    return isinstance(state.data, Interrupted)


@task(cache_policy=NO_CACHE, persist_result=False, retries=RETRIES, retry_condition_fn=_was_interrupted)
def step(root: Path, work: Callable[[], Outcome], name: str, metrics: list[str]) -> State[Any]:
    start = time.monotonic()
    outcome = work()
    took = f" in {duration(time.monotonic() - start)}" if outcome is Outcome.RAN else ""
    log(f"{name}: {outcome.value}{took}")
    for path in metrics:
        summary = markdown_summary(json.loads((root / path).read_bytes()))
        key = "summary" if path == "metrics.json" else name.replace("@", "-").lower()
        create_markdown_artifact(summary, key=key, description=f"Metrics of {name}")
    return Completed(name="Completed" if outcome is Outcome.RAN else "Cached", message=outcome.value)


def run_steps(
    root: Path, params: Params, changed: set[str] | None, until: str | None, reproduce: Reproduce
) -> None:
    """Inside a flow, bring each step up to date in turn. `changed` is `Dvc.changed`'s answer."""
    ended: list[tuple[Node, State[Any]]] = []
    for node in leading_to(params, until) if until else nodes(params):
        upstream = [state for earlier, state in ended if node.needs(earlier)]
        # DVC has already answered for a step whose inputs nothing has touched since.
        settled = changed is not None and node.name not in changed
        settled = settled and all(state.message == Outcome.UNCHANGED.value for state in upstream)

        def work(node: Node = node, settled: bool = settled) -> Outcome:
            return Outcome.UNCHANGED if settled else reproduce(node)

        metrics = [path for path in node.outs if path.endswith("metrics.json")]
        named = step.with_options(name=node.step.name, task_run_name=node.name, tags=[node.step.pool])
        state = named(root, work, node.name, metrics, wait_for=upstream, return_state=True)
        state.result()  # raises a failure
        ended.append((node, state))
        if read_params(root / "params.yaml") != params:
            raise RunError("params.yaml changed during the run; run again to use the new values")
    release_results(root)
