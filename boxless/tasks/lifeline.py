"""How our child processes end: with a message and an exit code, and never later than their owner."""

import errno
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from boxless.core.errors import BoxlessError, RunError
from boxless.core.progress import say

OWNER = "BOXLESS_OWNER"  # the id of the boxless process above this one, where DVC or Prefect lies between


def exit_code_of(main: Callable[[], object]) -> int:
    die_with_owner()
    try:
        with naming_a_full_disk():
            main()
    except BoxlessError as error:
        say(f"error: {error}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def naming_a_full_disk() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # Libraries wrap these OSErrors in types of their own.
        is_full = any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT))
        if isinstance(error, BoxlessError) or not is_full:
            raise
        raise RunError(f"no room to write ({error}); free some space and run again, which resumes") from error


def is_alive(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def kill_descendants(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for child in process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()


def die_with_owner() -> None:
    """From now on, not even `kill -9` of the process above leaves this one an orphan."""
    threading.Thread(target=_watch, args=(os.getppid(),), daemon=True).start()


def _watch(parent: int) -> None:
    owner = int(os.environ.get(OWNER, parent))
    while os.getppid() == parent and is_alive(owner):
        time.sleep(0.2)
    kill_descendants(psutil.Process())
    os._exit(137)
