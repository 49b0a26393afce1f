"""The one training loop, for detectors and classifiers.

Every random draw derives from (seed, step, rank), so a resumed run equals an unbroken one.
"""

import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from boxless.core.errors import RunError
from boxless.core.params.schedule import Schedule
from boxless.core.progress import duration, say, track
from boxless.core.records import Ints
from boxless.models.device import Compute
from boxless.training.checkpoints import load_checkpoint, save_checkpoint
from boxless.training.log import Log, Step, write_log
from boxless.training.optimizers import make_optimizer, rate_factor, set_rates
from boxless.training.ranks import is_main_rank, join_ranks, rank, rank_count

__all__ = ["Step", "fit", "is_main_rank", "step_count", "write_log"]

CHECKPOINT_SECONDS = 60  # unless BOXLESS_CHECKPOINT_SECONDS says otherwise
CUDA_STEPS_PER_SYNC = 16
LOADER_THREADS = 4
STEPS_TO_ESTIMATE = 5
ORDER, LOADING, NETWORK = range(3)  # independent random streams


def step_count(schedule: Schedule, count: int) -> int:
    by_epochs = math.ceil(schedule.epochs * count / _batch_size(schedule, count))
    return schedule.steps or max(schedule.min_steps, by_epochs)


def fit[Batch](
    model: nn.Module,
    load: Callable[[list[int], np.random.Generator], Batch],
    loss: Callable[[Batch, float], Step],
    *,
    count: int,
    schedule: Schedule,
    seed: int,
    compute: Compute,
    name: str,
    checkpoints: Path | None,
) -> list[dict[str, float]]:
    """Train `model` on `count` items, leave it on the device in eval mode, and return the log's rows.

    `load` makes a batch of item indices (on CUDA in several threads, so it must draw only from the generator
    it is given). `loss` gets that batch and the progress from 0 to 1, and runs under autocast.
    """
    steps, cuda = step_count(schedule, count), compute.device.type == "cuda"
    if rank_count() > 1:
        join_ranks(compute.device)
    model.to(compute.device).train()
    optimizer, log = make_optimizer(model, schedule), Log(name, steps)
    trained = [value for value in model.parameters() if value.requires_grad]
    path = checkpoints and checkpoints / f"{re.sub(r'[^A-Za-z0-9]+', '-', name)}.safetensors"
    first = load_checkpoint(path, model, optimizer, log) if path else 0
    objective: nn.Module = _Objective(model, loss)
    if rank_count() > 1:
        objective = DistributedDataParallel(objective, find_unused_parameters=True)

    def load_step(step: int) -> Batch:
        items = _items(seed, step, count, _batch_size(schedule, count))[rank() :: rank_count()]
        return load(items, np.random.default_rng([seed, LOADING, step, rank()]))

    numbers = range(first, steps)
    batches = _load_ahead(load_step, numbers) if cuda else map(load_step, numbers)
    if is_main_rank():
        if first:
            say(f"{name}: resuming from step {first} of {steps}")
        batches = track(_with_estimate(batches, name, len(numbers), compute), name, len(numbers))
    interval = float(os.environ.get("BOXLESS_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS))
    saved_at = time.monotonic()
    for step, batch in enumerate(batches, first):
        _seed_torch([seed, NETWORK, step, rank()], cuda)
        with compute.autocast():
            total, result = objective(batch, step / steps)
        log.add(step + 1, result)
        if not cuda or step % CUDA_STEPS_PER_SYNC == 0:
            log.read()
        if total.requires_grad:
            total.backward()
            if schedule.max_gradient:
                nn.utils.clip_grad_norm_(trained, schedule.max_gradient, foreach=True)
            set_rates(optimizer, rate_factor(schedule, step, steps))
            optimizer.step()
            optimizer.zero_grad()
        if path and is_main_rank() and time.monotonic() - saved_at >= interval:
            _check(log, trained, step + 1)
            save_checkpoint(path, step + 1, model, optimizer, log)
            saved_at = time.monotonic()
    _check(log, trained, steps)
    model.eval()
    return log.rows


class _Objective[Batch](nn.Module):
    """The loss as a module's forward pass, which is what DistributedDataParallel can wrap."""

    def __init__(self, model: nn.Module, loss: Callable[[Batch, float], Step]) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, batch: Batch, progress: float) -> tuple[Tensor, Step]:
        step = self.loss(batch, progress)
        total = torch.zeros(())
        if rank_count() > 1:  # a rank with nothing to learn must still join the others' backward pass
            total = 0 * next(value for value in self.model.parameters() if value.requires_grad).sum()
        return sum(step.terms.values(), total), step


def _batch_size(schedule: Schedule, count: int) -> int:
    """Over all ranks, rounded up so that each gets as many."""
    return math.ceil(min(schedule.batch, count) / rank_count()) * rank_count()


@lru_cache(maxsize=4)
def _order(seed: int, epoch: int, count: int) -> Ints:
    return np.random.default_rng([seed, ORDER, epoch]).permutation(count)


def _items(seed: int, step: int, count: int, batch: int) -> list[int]:
    """Shuffled epochs follow each other without a gap, so every batch is full."""
    places = range(step * batch, (step + 1) * batch)
    return [int(_order(seed, place // count, count)[place % count]) for place in places]


def _seed_torch(key: list[int], cuda: bool) -> None:
    seed = int(np.random.SeedSequence(key).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)  # torch.manual_seed visits every kind of device, slowly
    if cuda:
        torch.cuda.manual_seed(seed)


def _load_ahead[Batch](load: Callable[[int], Batch], steps: range) -> Iterator[Batch]:
    with ThreadPoolExecutor(
        LOADER_THREADS, initializer=torch.cuda.set_device, initargs=(torch.cuda.current_device(),)
    ) as pool:
        coming: deque[Future[Batch]] = deque()
        for step in steps:
            coming.append(pool.submit(load, step))
            if len(coming) > 2 * LOADER_THREADS:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()


def _with_estimate[Batch](
    batches: Iterator[Batch], name: str, steps: int, compute: Compute
) -> Iterator[Batch]:
    for done, batch in enumerate(batches):
        if done == 1:  # the first step pays for warming up
            start = time.monotonic()
        elif done == 1 + STEPS_TO_ESTIMATE:
            seconds = (time.monotonic() - start) / STEPS_TO_ESTIMATE * steps
            say(f"{name}: {steps} steps on {compute} will take about {duration(seconds)}")
        yield batch


def _check(log: Log, weights: list[nn.Parameter], done: int) -> None:
    """Nothing that has diverged may be saved."""
    log.read()
    if not torch.stack([value.isfinite().all() for value in weights]).all():
        raise RunError(f"{log.name}: the weights were not finite at step {done}; lower the schedule's `lr`")
