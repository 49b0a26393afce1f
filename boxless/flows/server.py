"""A Prefect server on loopback, in a child process that ends with its parent."""

import errno
import os
import secrets
import shutil
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import STDOUT

lazy import httpx
lazy import uvicorn
lazy from prefect import get_client
lazy from prefect.server.api.server import create_app
lazy from prefect.settings import get_current_settings

from boxless.core.errors import BoxlessError, RunError
from boxless.flows.processes import child, python
from boxless.tasks.lifeline import die_with_owner

HOST, DEFAULT_PORT = "127.0.0.1", 4200
LEAST_FREE_BYTES = 2**23
URL, AUTH = "PREFECT_API_URL", "PREFECT_API_AUTH_STRING"
# We print each line of a step ourselves, and Prefect's console would repeat it.
CLIENT = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL", "PREFECT_SERVER_EPHEMERAL_ENABLED": "false"}


def running_server() -> dict[str, str]:
    """The environment that leads to PREFECT_API_URL, or else to where `boxless serve` listens."""
    url = os.environ.get(URL) or f"http://{HOST}:{DEFAULT_PORT}/api"
    return {**CLIENT, URL: url, "no_proxy": _no_proxy()}


@contextmanager
def server(root: Path, port: int | None = None) -> Iterator[dict[str, str]]:
    """Yield the environment that leads to the server in PREFECT_API_URL, or else to one started here.

    With a `port` it has a UI and a scheduler. Without one it only records a single run.
    """
    if os.environ.get(URL):
        yield running_server()
        return
    home = root / ".boxless" / "prefect"
    home.mkdir(parents=True, exist_ok=True)
    try:
        listener = socket.create_server((HOST, port or 0))
    except OSError as error:
        raise BoxlessError(
            f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); "
            f"choose another with --port, or set {URL} to use a server that is running"
        ) from error
    origin = f"http://{HOST}:{listener.getsockname()[1]}"
    env = {**running_server(), URL: f"{origin}/api", "PREFECT_HOME": str(home)}
    settings = {
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,  # by default any web page may start a run
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
    }
    if port is None:
        env[AUTH] = settings["PREFECT_SERVER_API_AUTH_STRING"] = f"boxless:{secrets.token_hex()}"
        settings |= {"PREFECT__SERVER_EPHEMERAL": "1", "PREFECT_SERVER_UI_ENABLED": "false"}
    command = python(__name__, str(listener.fileno()))
    # Its own session lets it outlast Ctrl-C long enough to record how the run ended.
    options = {"stderr": STDOUT, "pass_fds": [listener.fileno()], "start_new_session": True}
    with (
        (home / "server.log").open("w") as log,
        child(command, root, env | settings, stdout=log, **options),
    ):
        # The child holds the socket now: clients queue on it while it starts, and are refused if it dies.
        listener.close()
        try:
            yield env
        except BoxlessError as error:
            # Its database is the first thing to fail on a full disk, and then it cannot even log why.
            if shutil.disk_usage(home).free < LEAST_FREE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(root)) from error
            raise


def _no_proxy() -> str:
    return ",".join(filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), HOST]))


def wait_for_server(seconds: float = 300) -> None:
    """For a process with `server`'s environment. A first start under load can take minutes."""
    url = get_current_settings().api.url
    deadline = time.monotonic() + seconds
    while True:
        try:
            with get_client(sync_client=True) as client:
                client.hello()
            return
        except httpx.ReadTimeout as error:
            if time.monotonic() > deadline:
                raise RunError(f"the Prefect server at {url} does not answer") from error
        except httpx.HTTPStatusError as error:
            remedy = f"set {AUTH}" if error.response.status_code == 401 else f"{URL} should end in /api"
            raise BoxlessError(f"{url} answered {error.response.status_code}; {remedy}") from error
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise BoxlessError(
                f"no Prefect server at {url}; start `boxless serve DIR` or correct {URL} "
                "(a project's own server logs to .boxless/prefect/server.log)"
            ) from error


if __name__ == "__main__":
    die_with_owner()
    config = uvicorn.Config(create_app(final=True), log_level="warning", timeout_graceful_shutdown=2)
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
