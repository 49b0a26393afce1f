"""The Prefect UI in a real browser, schedules, cancelling, and what leaves the machine."""

import os
import shutil
import signal
import socketserver
import threading
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from boxless.core.params.load import read_params
from tests.flows.cluster import Cluster
from tests.flows.support import is_clean, wait_until

pytestmark = pytest.mark.soak


@pytest.fixture
def proxy():
    """A proxy that forwards nothing. Yields the environment that leads to it, and what it was asked for."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        yield {**dict.fromkeys(names, url), "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}, asked
        server.shutdown()


def ended(cluster, flow):
    def first_to_end():
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return next((run for run in cluster.runs(flow) if run["state_type"] in final), None)

    return wait_until(first_to_end, f"a run of {flow} to end", interval=1)


def test_a_stage_started_in_the_browser_runs_on_a_worker_with_its_overrides(scene_project, proxy, tmp_path):
    from playwright.sync_api import sync_playwright

    root = scene_project()
    with Cluster(root) as cluster, sync_playwright() as playwright:
        cluster.serve()
        cluster.worker("gpu", "first")
        offline = {"server": proxy[0]["http_proxy"], "bypass": "127.0.0.1"}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), proxy=offline)
        page = browser.new_page(viewport={"width": 1300, "height": 1600})
        page.set_default_timeout(120_000)
        page.goto(f"{cluster.origin}/deployments/deployment/{cluster.deployment('boxless-stage')}")
        # BROWSER
        run = ended(cluster, "boxless-stage")
        assert run["state_type"] == "COMPLETED", cluster.logs(run)
    assert read_params(root / "params.yaml").seed == 7
    assert (root / "artifacts" / "train" / "weights.safetensors").exists()
    assert not (root / "model").exists()


def test_a_schedule_outlives_a_restart_and_fires_and_nothing_is_reported(scene_project, proxy, monkeypatch):
    for name in ("CI", "GITHUB_ACTIONS", "DO_NOT_TRACK", "PYTEST_CURRENT_TEST"):  # each would silence reports
        monkeypatch.delenv(name, raising=False)
    root, (env, asked) = scene_project(), proxy
    with Cluster(root, **env) as cluster:
        server = cluster.serve()
        path = f"deployments/{cluster.deployment('boxless-pipeline')}/schedules"
        soon = (datetime.now(UTC) + timedelta(seconds=45)).strftime("%Y%m%dT%H%M%S")
        cluster.api(
            path, [{"schedule": {"rrule": f"DTSTART:{soon}\nRRULE:FREQ=DAILY;COUNT=1", "timezone": "UTC"}}]
        )
        wait_until(lambda: cluster.runs("boxless-pipeline"), "the scheduler", interval=1)
        os.killpg(server.process.pid, signal.SIGINT)
        server.finish(130)
        server.assert_nothing_is_left()
        cluster.serve()
        assert [schedule["active"] for schedule in cluster.api(path)] == [True]
        cluster.worker("cpu", "first")
        cluster.worker("gpu", "second")
        run = ended(cluster, "boxless-pipeline")
        assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True), cluster.logs(run)
        assert "train: 4 steps" in cluster.logs(run)
        assert "summary" in [artifact["key"] for artifact in cluster.api("artifacts/filter", {})]
        assert is_clean(root, **env)
    assert asked == []


def test_cancelling_stops_the_workers_step_and_wrong_overrides_are_refused(scene_project):
    root = scene_project("schedule.steps=100000")
    with Cluster(root) as cluster:
        server, worker = cluster.serve(), cluster.worker("gpu", "first")
        start, text = (
            f"deployments/{cluster.deployment('boxless-stage')}/create_flow_run",
            (root / "params.yaml").read_text(),
        )
        for parameters in (
            {"step": "train; touch x"},
            {"step": "train", "overrides": {"seed": "$(touch x)"}},
        ):
            with pytest.raises(httpx.HTTPStatusError, match="409"):
                cluster.api(start, {"parameters": parameters})
        cluster.api(start, {"parameters": {"step": "train", "overrides": {"others": ["seed=$(touch x)"]}}})
        assert "seed: input should be a valid integer" in ended(cluster, "boxless-stage")["state"]["message"]
        assert (root / "params.yaml").read_text() == text

        worker.wait_for("worker ready")
        idle = {*server.family(), *worker.family()}
        run = cluster.api(start, {"parameters": {"step": "train"}})
        worker.wait_for("100,?000 steps")
        cluster.api(
            f"flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}}
        )  # as the UI's button does
        wait_until(
            lambda: {*server.family(), *worker.family()} <= idle, "its processes to end", 90, interval=1
        )
        wait_until(
            lambda: cluster.api(f"flow_runs/{run['id']}")["state_type"] == "CANCELLED", "the state", 60, 1
        )
        assert [job["state_type"] for job in cluster.runs("boxless-step")] == ["CANCELLED"]
