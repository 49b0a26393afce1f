"""The project's side of a step that runs on workers.

The worker pushes the outputs with DVC's run-cache record. DVC here then restores them like any
cached result, so it writes dvc.lock itself, and only if the inputs here are still the same.
"""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import LogFilter
from prefect.client.schemas.objects import State, WorkerStatus
from prefect.deployments import run_deployment
from prefect.states import Cancelled, Crashed

from boxless.core.errors import BoxlessError, RunError
from boxless.core.params import Params
from boxless.flows.dvc import Dvc, Outcome
from boxless.flows.pipeline import LOGGER, log
from boxless.flows.processes import Interrupted
from boxless.flows.workers.job import JOB_FILES, REFUSED, pulled, work
from boxless.flows.workers.pools import register_pools
from boxless.flows.workers.storage import send_images, shared_storage
from boxless.tasks.graph import DATA
from boxless.tasks.nodes import Node
from boxless.tasks.project import Project

SILENCE_SECONDS = float(os.environ.get("BOXLESS_WORKER_SILENCE_SECONDS", 75))
SECONDS_BETWEEN_REMINDERS = 60
LEAST_SHARD = 100  # images; fewer take less time than a job needs to start


@dataclass
class Job:
    title: str
    folder: str  # on shared storage
    run: UUID
    lines_shown: int = 0
    pulse: str | None = None
    heard: float = field(default_factory=time.monotonic)


class Dispatcher:
    def __init__(self, root: Path, params: Params, shards: int | None) -> None:
        self.root, self.params, self.shards = root, params, shards
        self.shared = shared_storage(root)
        self.dvc = Dvc(root)
        self.sent: set[str] = set()  # paths that this run knows to be on shared storage
        register_pools()

    def reproduce(self, node: Node) -> Outcome:
        if node.step.pool == "local" or (node.name == "proposals" and self.params.data.proposals):
            return self.dvc.reproduce(node.name, "--single-item", log=log)
        if (outcome := self._restore(node)) is not Outcome.STALE:
            return outcome
        images = Project(self.root, self.params).images
        if unsent := [path for path in pulled(node) if path not in self.sent]:
            self.dvc("push", *unsent)
        if node.step.pixels and DATA not in self.sent:
            send_images(images, self.shared)
        self.sent.update(unsent, [DATA] if node.step.pixels else [])
        if node.step.sharded:
            count = self.shards or min(_online(node.step.pool), len(images) // LEAST_SHARD)
            if count > 1:
                self._run_jobs(node, [f"{index + 1}/{count}" for index in range(count)])
        self._run_jobs(node, [None])
        if self._restore(node) is Outcome.STALE:
            raise RunError(f"an input of {node.name} changed while a worker ran it; run again")
        self.sent.update(node.outs)
        return Outcome.RAN

    def _restore(self, node: Node) -> Outcome:
        return self.dvc.reproduce(node.name, "--single-item", "--pull", log=log, ask_only=True)

    def _run_jobs(self, node: Node, shards: list[str | None]) -> None:
        pool = node.step.pool
        with get_client(sync_client=True) as client, ExitStack() as stack:
            jobs = [stack.enter_context(self._job(client, node, shard)) for shard in shards]
            next_reminder = 0.0
            while jobs := [job for job in jobs if not self._is_done(client, job)]:
                if time.monotonic() > next_reminder and not _online(pool):
                    log(f"{node.name} is waiting for a worker in pool {pool}: `boxless worker --pool {pool}`")
                    next_reminder = time.monotonic() + SECONDS_BETWEEN_REMINDERS
                time.sleep(1)

    @contextmanager
    def _job(self, client: SyncPrefectClient, node: Node, shard: str | None) -> Iterator[Job]:
        """A job on shared storage and its flow run in the pool. Both are withdrawn on the way out."""
        name, title = uuid.uuid4().hex, f"{node.name} shard {shard}" if shard else node.name
        with ExitStack() as stack:
            stack.callback(self.shared.remove, f"jobs/{name}")
            for file in JOB_FILES:
                self.shared.put(self.root / file, f"jobs/{name}/{file}")
            where = {"url": self.shared.url, "options": self.shared.options}
            run: Any = run_deployment(
                f"{work.name}/{node.step.pool}",
                parameters={"step": node.name, "job": name, "shard": shard, **where},
                flow_run_name=title,
                timeout=0,
            )
            stack.callback(_cancel, client, run.id)
            log(f"{title}: sent to pool {node.step.pool}")
            yield Job(title, f"jobs/{name}", run.id)

    def _is_done(self, client: SyncPrefectClient, job: Job) -> bool:
        state = client.read_flow_run(job.run).state
        for line in client.read_logs(LogFilter(flow_run_id={"any_": [job.run]}), offset=job.lines_shown):
            job.lines_shown += 1
            if line.name.endswith(f".{LOGGER}"):
                log(line.message)
        if state is None or state.is_scheduled():
            job.heard = time.monotonic()
        elif state.is_final():
            _raise_unless_completed(job, state)
            return True
        elif (pulse := self.shared.read(f"{job.folder}/pulse")) != job.pulse:
            job.pulse, job.heard = pulse, time.monotonic()
        elif time.monotonic() - job.heard > SILENCE_SECONDS:
            # Prefect would leave a killed worker's run Running for ever.
            message = f"the worker on {job.title} has been silent for {SILENCE_SECONDS:.0f} s"
            client.set_flow_run_state(job.run, Crashed(message=message), force=True)
            raise Interrupted(message)
        return False


def _raise_unless_completed(job: Job, state: State[Any]) -> None:
    if state.is_crashed() or state.name == Interrupted.__name__:
        raise Interrupted(f"the worker on {job.title} stopped: {state.message}")
    if not state.is_completed():
        kind = BoxlessError if state.name == REFUSED else RunError
        raise kind(f"{job.title} on a worker: {state.message or state.name}")


def _cancel(client: SyncPrefectClient, run: UUID) -> None:
    state = client.read_flow_run(run).state
    if state and not state.is_final():
        client.set_flow_run_state(run, Cancelled(message="its pipeline run ended"), force=True)


def _online(pool: str) -> int:
    with get_client(sync_client=True) as client:
        return sum(each.status == WorkerStatus.ONLINE for each in client.read_workers_for_work_pool(pool))
