"""Steps on real workers, behind a real Prefect server."""

import re
import shutil
import time

import pytest

from boxless.flows.folder import refresh
from tests.flows.cluster import Cluster, free_port
from tests.flows.support import Running, finished, is_clean, repro, wait_until, weights


@pytest.mark.slow
def test_two_workers_that_cannot_see_the_data_give_the_local_model(fresh, tiles, trained, tmp_path):
    local = shutil.copytree(trained / "project", tmp_path / "local", symlinks=True)
    for root in (local, fresh):
        refresh(root, ["stages=1"])
    repro(local, "model")
    with Cluster(fresh) as cluster:
        cluster.serve()
        run = cluster.run("--until", "model")
        run.wait_for("proposals is waiting for a worker in pool cpu")
        hidden = tiles.rename(tiles.with_name("hidden"))
        _, gpu = cluster.worker("cpu", "first"), cluster.worker("gpu", "second")
        run.finish()
        assert "runs the gpu pool's steps on the CPU" in gpu.output
        pools = {job["name"].partition("@")[0]: job["work_pool_name"] for job in cluster.runs("boxless-step")}
    assert [pools[step] for step in ("proposals", "features", "train", "predict")] == ["cpu", *["gpu"] * 3]
    assert weights(fresh) == weights(local)
    hidden.rename(tiles)
    assert repro(fresh, "model") == set()


@pytest.mark.soak
def test_shards_spread_over_the_workers_of_a_pool(fresh, trained, tmp_path):
    with Cluster(fresh) as cluster:
        cluster.serve()
        for worker in [cluster.worker("cpu", name) for name in ("first", "second")]:
            worker.wait_for("worker ready")
        output = cluster.run("--until", "proposals", "--shards", "2").finish()
    counts = [int(count) for count in re.findall(r"proposals: computing (\d+) of", output)]
    assert (len(counts), sum(counts[:2]), counts[2]) == (3, 24, 0)
    assert all(list((tmp_path / name).glob("*/.boxless/store/proposals/*")) for name in ("first", "second"))
    path = "artifacts/proposals.parquet"
    assert (fresh / path).read_bytes() == (trained / "project" / path).read_bytes()


@pytest.mark.soak
def test_a_whole_run_through_s3_in_which_nothing_reports_its_usage(scene_project, proxy):
    import boto3
    from botocore.config import Config

    root, port, (env, asked) = scene_project("schedule.steps=20"), free_port(), proxy
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    env |= {name.upper(): value for name, value in keys.items()}
    env |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    with Running("moto_server", "-H", "127.0.0.1", "-p", port) as moto, Cluster(root, **env) as cluster:
        moto.wait_for("Running on")
        endpoint = f"http://127.0.0.1:{port}"
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, config=Config(proxies={}), **keys)
        s3.create_bucket(Bucket="tiles")
        finished("dvc", "remote", "add", "--default", "bucket", "s3://tiles/project", cwd=root, **env)
        finished("dvc", "remote", "modify", "bucket", "endpointurl", endpoint, cwd=root, **env)
        cluster.serve()
        cluster.worker("cpu", "first")
        cluster.worker("gpu", "second")
        assert "train: 20 steps" in cluster.run().finish()  # a worker's line, shown by the run
        assert "summary" in [artifact["key"] for artifact in cluster.api("artifacts/filter", {})]
        stored = [each["Key"] for each in s3.list_objects_v2(Bucket="tiles")["Contents"]]
        assert is_clean(root, **env)
    assert sum("/boxless/images/" in key for key in stored) == 16
    assert not [key for key in stored if "/jobs/" in key or "/checkpoints/" in key]
    assert asked == []


@pytest.mark.soak
def test_a_killed_worker_is_noticed_and_another_goes_on_from_its_checkpoint(scene_project):
    root, unbroken = scene_project("schedule.steps=150"), scene_project("schedule.steps=150", name="unbroken")
    with Cluster(root, BOXLESS_CHECKPOINT_SECONDS="0.2") as cluster:
        cluster.serve()
        first, run = cluster.worker("gpu", "first"), cluster.run("--until", "train")
        wait_until(lambda: list(root.glob(".boxless/shared/boxless/checkpoints/*/*/[!.]*")), "a checkpoint")
        for process in first.family():
            process.suspend()  # so that none of them can report the death of another
        first.kill()
        killed = time.monotonic()
        cluster.worker("gpu", "second")
        repro(unbroken, "train")
        run.wait_for("has been silent .* trying again")
        print(f"noticed after {time.monotonic() - killed:.0f} s")
        assert time.monotonic() - killed < 120
        assert re.search(r"resuming from step [1-9]", run.finish())
        assert [job["state_name"] for job in cluster.runs("boxless-step")] == ["Crashed", "Completed"]
    path = "artifacts/train/weights.safetensors"
    assert (root / path).read_bytes() == (unbroken / path).read_bytes()


@pytest.mark.soak
def test_a_mistake_on_a_worker_exits_2_and_is_not_tried_again(scene_project):
    root = scene_project("runtime.device=cuda")
    with Cluster(root) as cluster:
        cluster.serve()
        cluster.worker("gpu", "first")
        assert "torch finds no CUDA device" in cluster.run().finish(2)
        assert len(cluster.runs("boxless-step")) == 1
