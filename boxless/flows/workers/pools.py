"""The `cpu` and `gpu` work pools, and the worker that serves one."""

import asyncio
from contextlib import suppress

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from boxless.core.progress import say
from boxless.flows.workers.job import work
from boxless.flows.workers.start import PYTHON

POOLS = ("cpu", "gpu")
# Prefect's default first starts a process that fetches the flow's code, which a worker already has.
ENGINE = f"""sh -c 'exec "${PYTHON}" -P -m prefect.engine'"""


def register_pools() -> None:
    """Create each pool and the deployment through which steps reach it. Repeating this changes nothing."""
    for pool in POOLS:
        template = ProcessWorker.get_default_base_job_template()
        with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
            client.create_work_pool(WorkPoolCreate(name=pool, type="process", base_job_template=template))
        RunnerDeployment.from_flow(
            work,
            name=pool,
            work_pool_name=pool,
            entrypoint_type=EntrypointType.MODULE_PATH,
            job_variables={"command": ENGINE},
        ).apply()


def run_worker(pool: str, workspace: str) -> None:
    register_pools()
    # One step at a time: a step takes all the cores, or the whole GPU, that it can see.
    worker = ProcessWorker(work_pool_name=pool, limit=1, heartbeat_interval_seconds=10)
    say(f"worker ready: pool {pool}, workspace {workspace}")
    asyncio.run(worker.start(printer=lambda *_: None))
