"""A real `boxless serve` and its workers, on loopback."""

import socket
from contextlib import ExitStack

import httpx

from tests.flows.support import Running


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Cluster(ExitStack):
    def __init__(self, root, **env):
        super().__init__()
        self.root, self.port = root, free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.env = {
            **env,
            "PREFECT_HOME": str(root.parent / "prefect-home"),
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }

    def serve(self):
        server = self.enter_context(Running("boxless", "serve", self.root, "--port", self.port, **self.env))
        server.wait_for("Serving the UI")
        return server

    def start(self, *arguments):
        return self.enter_context(
            Running("boxless", *arguments, **self.env, PREFECT_API_URL=f"{self.origin}/api")
        )

    def worker(self, pool, name):
        return self.start("worker", "--pool", pool, "--workspace", self.root.parent / name)

    def run(self, *options):
        return self.start("run", self.root, "--workers", *options)

    def api(self, path, body=None):
        method = "GET" if body is None else "POST"
        auth = tuple(self.env.get("PREFECT_API_AUTH_STRING", ":").split(":"))
        answer = httpx.request(
            method, f"{self.origin}/api/{path}", json=body, auth=auth, timeout=120, trust_env=False
        )
        return answer.raise_for_status().json()

    def deployment(self, flow):
        return self.api(f"deployments/name/{flow}/{self.root.name}")["id"]

    def runs(self, flow):
        return self.api(
            "flow_runs/filter", {"flows": {"name": {"any_": [flow]}}, "sort": "EXPECTED_START_TIME_ASC"}
        )

    def logs(self, run):
        lines = self.api("logs/filter", {"logs": {"flow_run_id": {"any_": [run["id"]]}}})
        return "\n".join(line["message"] for line in lines)
