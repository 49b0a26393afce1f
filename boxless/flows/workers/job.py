"""A worker's side of a step: pull its inputs, reproduce it, and push its outputs and DVC's record of it."""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.exceptions import TerminationSignal
from prefect.logging.handlers import APILogHandler
from prefect.states import Cancelled, Completed, Failed

from boxless.core.errors import BoxlessError
from boxless.core.files import write_text
from boxless.core.params import Params
from boxless.core.params.data import DataParams
from boxless.core.params.load import read_params
from boxless.flows.dvc import Dvc
from boxless.flows.folder import exclusive, write_files
from boxless.flows.pipeline import log
from boxless.flows.processes import Interrupted, failure, python, relay
from boxless.flows.workers.start import WORKSPACE
from boxless.flows.workers.storage import fetch_images, remote_config, usable
from boxless.tasks.fingerprint import fingerprint
from boxless.tasks.graph import CODE
from boxless.tasks.lifeline import die_with_owner
from boxless.tasks.nodes import Node, find_node
from boxless.tasks.per_image import SHARD, in_shard
from boxless.tasks.project import Project
from boxless.tasks.shared import Shared
from boxless.tasks.watch import watch_extras

JOB_FILES = ("params.yaml", "dvc.lock")
PULSE_SECONDS = 5
REFUSED = "Refused"  # the name of the state that a user's mistake ends in


@flow(name="boxless-step", persist_result=False)
def work(step: str, job: str, url: str, options: dict[str, str], shard: str | None = None) -> State[Any]:
    """One step, or one shard of it. Started by a pipeline run, which puts the job on shared storage."""
    die_with_owner()
    shared = Shared(url, options)
    try:
        _work(step, job, usable(shared), shard)
    except TerminationSignal:
        if _is_open(shared, job):
            raise
        return Cancelled(message="its pipeline run ended")
    except BoxlessError as error:
        names = {Interrupted: Interrupted.__name__, BoxlessError: REFUSED}
        return Failed(name=names.get(type(error), "Failed"), message=str(error))
    finally:
        APILogHandler().flush()  # the run stops reading our log once it sees the state
    return Completed()


def _work(step: str, job: str, shared: Shared, shard: str | None) -> None:
    if not _is_open(shared, job):
        raise BoxlessError(
            f"this worker finds no job in {shared.url}: either its run has ended, or the worker cannot reach "
            "that storage, which every worker needs at the same address"
        )
    root = Path(os.environ[WORKSPACE]) / fingerprint(shared.url)[:12]
    with _pulse(shared, job), exclusive(root, log):
        log(f"{step}: started on {socket.gethostname()}, in {root}")
        params = _set_up_workspace(root, shared, job)
        node = find_node(params, step)
        dvc = Dvc(root, shared.environment())
        dvc("pull", "--force", *pulled(node))
        if node.step.pixels:
            fetch_images([i for i in Project(root, params).images if in_shard(i, shard)], shared, root)
        if shard:
            env = {**shared.environment(), SHARD: shard}
            code, message = relay(python("boxless.tasks", step), root, env, log)
            if code:
                raise failure(step, code, message)
        else:
            dvc.reproduce(step, "--single-item", log=log)
            dvc("push", "--run-cache", step)


def _is_open(shared: Shared, job: str) -> bool:
    return set(JOB_FILES) <= shared.names(f"jobs/{job}")


def pulled(node: Node) -> list[str]:
    """The inputs that other steps made."""
    return [CODE, *(dep for dep in node.deps if dep.startswith("artifacts/") and not dep.startswith(CODE))]


def _set_up_workspace(root: Path, shared: Shared, job: str) -> Params:
    for name in JOB_FILES:
        shared.get(f"jobs/{job}/{name}", root / name)
    params = read_params(root / "params.yaml")
    write_text(remote_config(shared), root / ".dvc" / "config.local")
    write_files(root, params.task)
    watch_extras(root, params.model_copy(update={"data": DataParams()}))  # weights, but none of the data
    return params


@contextmanager
def _pulse(shared: Shared, job: str) -> Iterator[None]:
    """Show the run that this worker is alive, and stop when the run has withdrawn the job."""
    done = threading.Event()

    def beat() -> None:
        while not done.is_set():
            with suppress(OSError):  # one that is missed does no harm
                if not _is_open(shared, job):
                    os.kill(os.getpid(), signal.SIGTERM)
                    return
                shared.write(f"jobs/{job}/pulse", str(time.time()))
            done.wait(PULSE_SECONDS)

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
