import csv
import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from boxless.core.errors import RunError
from boxless.core.params.schedule import Schedule
from boxless.models.device import Compute
from boxless.training.optimizers import make_optimizer, rate_factor
from boxless.training.trainer import Step, fit, is_main_rank, step_count, write_log

CPU = Compute(torch.device("cpu"), bf16=False)
INPUTS = torch.randn(10, 3, 4, 4, generator=torch.Generator().manual_seed(0))
TARGETS = INPUTS.mean((1, 2, 3))


class Killed(Exception):
    pass


def noisy_run(checkpoints=None, die_at=None, compute=CPU, **schedule):
    """Random in every way a real run is: order, augmentation and dropout."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(), nn.Flatten(), nn.Linear(16, 1)]
    model = nn.Sequential(*layers).to(memory_format=torch.channels_last)

    def load(items, rng):
        return INPUTS[items] + rng.normal(), TARGETS[items]

    def loss(batch, progress):
        if die_at is not None and progress >= die_at:
            raise Killed
        inputs, targets = (each.to(compute.device) for each in batch)
        return Step({"error": (model(inputs)[:, 0] - targets).square().mean()}, {"images": len(inputs)})

    schedule = Schedule(**{"steps": 12, "batch": 3} | schedule)
    rows = fit(
        model,
        load,
        loss,
        count=10,
        schedule=schedule,
        seed=1,
        compute=compute,
        name="train@1",
        checkpoints=checkpoints,
    )
    return model.state_dict(), rows


def line(loss_of, checkpoints=None, **schedule):
    """Fit one weight that starts at 1; `loss_of(weight, items)` gives the terms."""
    model = nn.Linear(1, 1, bias=False)
    nn.init.ones_(model.weight)
    plain = {
        "optimizer": "sgd",
        "momentum": 0,
        "weight_decay": 0,
        "warmup": 0,
        "shape": "constant",
        "lr": 0.1,
    }
    rows = fit(
        model,
        lambda items, rng: items,
        lambda items, progress: Step(loss_of(model.weight.sum(), items), images=[f"{i}.png" for i in items]),
        count=10,
        schedule=Schedule(**plain | schedule),
        seed=0,
        compute=CPU,
        name="fit",
        checkpoints=checkpoints,
    )
    return model.weight.item(), rows


def test_steps_descend_the_sum_of_the_terms():
    weight, rows = line(lambda w, _: {"square": w**2, "linear": w}, steps=2)
    assert weight == pytest.approx(0.46)  # 1 - 0.1 * 3 = 0.7, then 0.7 - 0.1 * 2.4
    assert rows[1] == pytest.approx({"step": 2, "square": 0.49, "linear": 0.7})


def test_a_large_gradient_is_scaled_down():
    assert line(lambda w, _: {"steep": 50 * w}, steps=1, max_gradient=2)[0] == pytest.approx(0.8)


def test_each_epoch_meets_every_item_once_in_a_new_order():
    seen = []
    line(lambda w, items: seen.extend(items) or {}, epochs=2, batch=4)
    assert sorted(seen[:10]) == sorted(seen[10:]) == list(range(10))
    assert seen[:10] != seen[10:]


def test_step_count():
    assert step_count(Schedule(epochs=3, batch=4), 10) == 8
    assert step_count(Schedule(epochs=3, batch=64), 10) == 3
    assert step_count(Schedule(epochs=3, batch=4, min_steps=50), 10) == 50
    assert step_count(Schedule(steps=2, min_steps=50), 10) == 2


def test_rates():
    cycle = [rate_factor(Schedule(warmup=1 / 3), step, 6) for step in range(6)]
    assert cycle == pytest.approx([0.5, 1, 1, 0.85355, 0.5, 0.14645], abs=1e-5)
    drops = Schedule(shape="step", warmup=0, drops=(0.4, 0.8))
    assert [rate_factor(drops, step, 5) for step in range(5)] == pytest.approx([1, 1, 0.1, 0.1, 0.01])


def test_the_backbone_its_earlier_blocks_and_biases_get_their_own_rates():
    backbone = nn.ModuleDict(
        {"patch_embed": nn.Linear(1, 1), "blocks": nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))}
    )
    model = nn.ModuleDict({"backbone": backbone, "head": nn.Linear(1, 1)})
    schedule = Schedule(lr=1, backbone_lr_factor=0.1, layer_decay=0.5, bias_lr_factor=2, weight_decay=0.3)
    groups = {id(p): group for group in make_optimizer(model, schedule).param_groups for p in group["params"]}
    found = [groups[id(p)] for p in model.parameters()]
    assert [group["peak_lr"] for group in found] == pytest.approx([0.025, 0.05, 0.05, 0.1, 0.1, 0.2, 1, 2])
    assert [group["weight_decay"] for group in found] == [0.3, 0] * 4


@pytest.mark.parametrize("optimizer", ["adamw", "adam", "sgd"])
def test_a_resumed_run_equals_an_unbroken_one(optimizer, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("BOXLESS_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("boxless.training.log.MAX_ROWS", 3)  # so that a row spans the break
    weights, rows = noisy_run(optimizer=optimizer)
    with pytest.raises(Killed):
        noisy_run(tmp_path, die_at=0.5, optimizer=optimizer)
    resumed_weights, resumed_rows = noisy_run(tmp_path, optimizer=optimizer)
    assert "train@1: resuming from step 6 of 12" in capsys.readouterr().err
    assert resumed_rows == rows
    torch.testing.assert_close(resumed_weights, weights, rtol=0, atol=0)


@pytest.mark.cuda
def test_a_resumed_run_on_cuda_is_close_to_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXLESS_CHECKPOINT_SECONDS", "0")
    cuda = Compute(torch.device("cuda"), bf16=False)
    with pytest.raises(Killed):
        noisy_run(tmp_path, die_at=0.5, compute=cuda, optimizer="sgd")
    resumed, unbroken = (noisy_run(folder, compute=cuda, optimizer="sgd")[0] for folder in (tmp_path, None))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=1e-5)


def test_a_damaged_checkpoint_restarts_the_run(tmp_path, capsys):
    (tmp_path / "train-1.safetensors").write_bytes(b"cut short")
    assert noisy_run(tmp_path)[1] == noisy_run()[1]
    assert "damaged" in capsys.readouterr().err


def test_a_loss_that_is_not_finite_names_its_term_and_image_and_spares_the_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXLESS_CHECKPOINT_SECONDS", "0")
    with pytest.raises(RunError, match=r"`odd` became inf at step \d+, on 8\.png"):
        line(lambda w, items: {"fine": w, "odd": w.abs() / (items[0] != 8)}, tmp_path, batch=1)
    assert load_file(tmp_path / "fit.safetensors")["model/weight"].isfinite().all()


def test_a_gradient_that_is_not_finite_never_becomes_a_model():
    with pytest.raises(RunError, match="weights were not finite"):
        line(lambda w, _: {"cusp": (w - 1).sqrt()}, steps=1)


def test_a_long_log_is_averaged_and_its_gaps_stay_empty(tmp_path):
    calls = iter(range(1, 601))
    _, rows = line(lambda w, _: {"call": 0 * w + call} if (call := next(calls)) > 3 else {}, steps=600)
    write_log(rows, tmp_path / "log.csv")
    written = list(csv.reader((tmp_path / "log.csv").read_text().splitlines()))
    assert written[:3] == [["step", "call"], ["3", ""], ["6", "5.0"]]
    assert len(written) == 201


def towards_the_items():
    """Odd items teach nothing, so that at times one rank has no terms."""

    def terms(weight, items):
        pulls = [(weight - item) ** 2 / len(items) for item in items if item % 2 == 0]
        return {"pull": sum(pulls)} if pulls else {}

    return line(terms, steps=10, batch=2)[0]


@pytest.mark.slow
def test_two_ranks_learn_what_one_does(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    local = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run([*launch, *local, __file__, tmp_path], check=True, timeout=240)
    first, second = (load_file(tmp_path / str(rank)) for rank in (0, 1))
    assert first["weight"] == second["weight"] == pytest.approx(towards_the_items(), rel=1e-5)
    assert (first["main"], second["main"]) == (True, False)


if __name__ == "__main__":
    result = {"weight": torch.tensor(towards_the_items()), "main": torch.tensor(is_main_rank())}
    save_file(result, f"{sys.argv[1]}/{os.environ['RANK']}")
