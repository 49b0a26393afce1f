"""This process's place among those that torchrun started. Without torchrun it is the only one."""

import atexit
import os

import torch
from torch import distributed


def rank() -> int:
    return int(os.environ.get("RANK", 0))


def rank_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_rank() -> bool:
    """All ranks end with the same weights; only this one writes files."""
    return rank() == 0


def join_ranks(device: torch.device) -> None:
    """Connect to the other ranks, once, and make `cuda` mean this rank's GPU."""
    if distributed.is_initialized():
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    atexit.register(distributed.destroy_process_group)
