"""Child processes whose output is relayed, whose failures become our errors, and that never outlive us."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from boxless.core.errors import BoxlessError, RunError
from boxless.core.progress import say
from boxless.tasks.lifeline import OWNER, kill_descendants

Log = Callable[[str], None]

NO_USAGE_REPORTS = {
    "DO_NOT_TRACK": "1",
    "DVC_NO_ANALYTICS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


class Interrupted(RunError):
    """A step was killed or its worker lost. Trying again may well succeed."""


def python(module: str, *arguments: str) -> list[str]:
    # -P keeps the user's own files in the working folder from shadowing modules.
    return [sys.executable, "-P", "-m", module, *arguments]


@contextmanager
def child(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[str]]:
    env = {**NO_USAGE_REPORTS, **os.environ, OWNER: str(os.getpid()), "PYTHONUTF8": "1", **env}
    with subprocess.Popen(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, encoding="utf-8", errors="replace", **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                _stop(process)


def _stop(process: subprocess.Popen[str]) -> None:
    """Ask it to end, which lets Prefect record a state, and then leave nothing of it."""
    family = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    try:
        process.wait(15)
    except subprocess.TimeoutExpired, KeyboardInterrupt:
        kill_descendants(psutil.Process(process.pid))
        process.kill()
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def relay(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Log, **options: Any
) -> tuple[int, str]:
    """Run to the end, logging each line. Returns the exit code and our own `error:` message, if any."""
    message: list[str] = []
    with child(command, cwd, env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options) as process:
        for line in map(str.rstrip, process.stdout or ()):
            if line.startswith("error: ") or (message and not line.startswith("ERROR: ")):
                message.append(line.removeprefix("error: "))
            elif line:
                log(line)
        code = process.wait()
    if code == 0 and message:  # some library's line, then
        log("\n".join(message))
    return code, "\n".join(dict.fromkeys(message)).strip()  # each rank says the same


def failure(name: str, code: int, message: str) -> BoxlessError:
    if code < 0 or 128 < code < 160:  # a signal, as Python or a shell reports it
        return Interrupted(f"{name} was killed (signal {abs(code) % 128}), perhaps for lack of memory")
    if code == BoxlessError.exit_code and message:
        return BoxlessError(message)
    return RunError(message or f"{name} failed; its own message is above")


def call_with_prefect(function: str, cwd: Path, env: Mapping[str, str], **arguments: object) -> None:
    """Call `module:function` in a new process, once the Prefect server that `env` names is up."""
    command = python("boxless.flows.entry", function, json.dumps(arguments))
    # In a session of its own, Ctrl-C reaches it once, through us, and does not cut its clean-up short.
    code, message = relay(command, cwd, env, say, start_new_session=True)
    if code:
        raise failure("the run", code, message)
