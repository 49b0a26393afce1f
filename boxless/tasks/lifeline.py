"""Ends a process with the one that started it, so that not even `kill -9` leaves an orphan."""

import os
import threading
import time
from contextlib import suppress

import psutil

OWNER = "BOXLESS_OWNER"  # the id of the boxless process above this one, where DVC or Prefect lies between


def kill_descendants(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()


def die_with_owner() -> None:
    threading.Thread(target=_watch, args=(os.getppid(),), daemon=True).start()


def _watch(parent: int) -> None:
    with suppress(psutil.NoSuchProcess):
        owner = psutil.Process(int(os.environ.get(OWNER, parent)))
        while os.getppid() == parent and owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    kill_descendants(psutil.Process())
    os._exit(137)
