"""The optimiser and the learning rates that a `Schedule` describes."""

import math
import re
from collections import defaultdict

import torch
from torch import nn

from boxless.core.params.schedule import Schedule


def make_optimizer(model: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    """Parameters are grouped by peak rate and decay; `set_rates` scales the peaks."""
    trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
    blocks = {name: int(found[1]) for name in trained if (found := re.search(r"\bblocks\.(\d+)\.", name))}
    last_block = max(blocks.values(), default=0)
    grouped = defaultdict(list)
    for name, value in trained.items():
        rate = schedule.lr * (schedule.bias_lr_factor if name.endswith("bias") else 1)
        if name.startswith("backbone."):
            block = blocks.get(name, -1 if re.search("embed|token", name) else last_block)
            rate *= schedule.backbone_lr_factor * schedule.layer_decay ** (last_block - block)
        grouped[rate, schedule.weight_decay if value.ndim > 1 else 0.0].append(value)
    groups = [
        {"params": values, "peak_lr": rate, "weight_decay": decay}
        for (rate, decay), values in grouped.items()
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=schedule.momentum, fused=True)
    return (torch.optim.AdamW if schedule.optimizer == "adamw" else torch.optim.Adam)(groups, fused=True)


def rate_factor(schedule: Schedule, step: int, steps: int) -> float:
    """The share of the peak rate at `step`, counted from 0."""
    warmup = round(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if schedule.shape == "cycle":
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    if schedule.shape == "step":
        return 0.1 ** sum(step >= round(drop * steps) for drop in schedule.drops)
    return 1


def set_rates(optimizer: torch.optim.Optimizer, factor: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = group["peak_lr"] * factor
