"""The Prefect UI in a real browser, schedules and cancelling."""

import os
import shutil
import signal

import httpx
import pytest

from boxless.core.params.load import read_params
from tests.flows.cluster import Cluster
from tests.flows.support import wait_until

pytestmark = pytest.mark.soak


def ended(cluster, flow):
    def first_to_end():
        final = ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")
        return next((run for run in cluster.runs(flow) if run["state_type"] in final), None)

    return wait_until(first_to_end, f"a run of {flow} to end", interval=1)


def test_a_stage_started_in_the_browser_runs_on_a_worker_with_its_overrides(scene_project, proxy, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    root = scene_project("schedule.steps=20")
    with Cluster(root) as cluster, sync_playwright() as playwright:
        cluster.serve()
        cluster.worker("gpu", "first")
        offline = {"server": proxy[0]["http_proxy"], "bypass": "127.0.0.1"}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), proxy=offline)
        page = browser.new_page(viewport={"width": 1300, "height": 1600})
        page.set_default_timeout(120_000)
        page.goto(f"{cluster.origin}/deployments/deployment/{cluster.deployment('boxless-stage')}")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_text("Custom run").click()
        page.get_by_role("button", name="Select step").click()
        page.get_by_role("option", name="train").click()
        page.get_by_label("Seed").fill("7")
        page.get_by_role("button", name="Submit").click()
        run = ended(cluster, "boxless-stage")
        assert run["state_type"] == "COMPLETED", cluster.logs(run)
        page.goto(f"{cluster.origin}/v2/runs/flow-run/{run['id']}")
        for line in ("params.yaml: seed=7", "train: sent to pool gpu", "train: 20 steps", "train: done in"):
            expect(page.get_by_text(line).first).to_be_visible(timeout=60_000)
        page.screenshot(path=tmp_path / "run.png")
    assert read_params(root / "params.yaml").seed == 7
    assert (root / "artifacts" / "train" / "weights.safetensors").exists()
    assert not (root / "model").exists()


def test_a_schedule_outlives_a_restart_and_fires_behind_a_password(scene_project):
    root = scene_project()
    with Cluster(root, PREFECT_SERVER_API_AUTH_STRING="a:b", PREFECT_API_AUTH_STRING="a:b") as cluster:
        server = cluster.serve()
        assert httpx.post(f"{cluster.origin}/api/flow_runs/filter", trust_env=False).status_code == 401
        path = f"deployments/{cluster.deployment('boxless-stage')}/schedules"
        parameters = {"step": "prepare", "overrides": {"seed": 3}}
        cluster.api(path, [{"schedule": {"interval": 20}, "parameters": parameters}])
        os.killpg(server.process.pid, signal.SIGINT)
        server.finish(130)
        server.assert_nothing_is_left()
        cluster.serve()
        assert [schedule["active"] for schedule in cluster.api(path)] == [True]
        run = ended(cluster, "boxless-stage")
        assert (run["state_type"], run["auto_scheduled"]) == ("COMPLETED", True), cluster.logs(run)
    assert read_params(root / "params.yaml").seed == 3
    assert (root / "artifacts" / "images.parquet").exists()


def test_cancelling_stops_the_workers_step_and_wrong_overrides_are_refused(scene_project, proxy):
    root, (env, asked) = scene_project("schedule.steps=100000"), proxy
    with Cluster(root, **env) as cluster:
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
    assert asked == []  # no usage report from the server, the worker or DVC
