"""The state of an unfinished `fit`, in one safetensors file.

The rates, the order of the data and every random draw follow from the step's number, so it stands for them.
"""

import json
from collections import defaultdict
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from boxless.core.errors import RunError
from boxless.core.files import atomic
from boxless.core.progress import say
from boxless.training.log import Log


def save_checkpoint(
    path: Path, done: int, model: nn.Module, optimizer: torch.optim.Optimizer, log: Log
) -> None:
    frozen = {name for name, value in model.named_parameters() if not value.requires_grad}
    tensors = {f"model/{name}": value for name, value in model.state_dict().items() if name not in frozen}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items() if value is not None}
    position = json.dumps({"done": done, "rows": log.rows, "open_row": log.open_row})
    try:
        with atomic(path) as draft:
            on_host = {name: value.cpu().contiguous() for name, value in tensors.items()}
            save_file(on_host, draft, {"position": position})
    except SafetensorError as error:
        raise RunError(f"{path}: cannot write the checkpoint ({error}); is the disk full?") from error


def load_checkpoint(path: Path, model: nn.Module, optimizer: torch.optim.Optimizer, log: Log) -> int:
    """Restore what `path` holds, if anything, and return the number of steps already taken."""
    if not path.is_file():
        return 0
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            position = json.loads(file.metadata()["position"])
            for key in file.keys():  # noqa: SIM118 (not a mapping)
                owner, name = key.split("/", 1)
                parts[owner][name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        say(f"{path}: damaged ({error}); training from the start")
        return 0
    model.load_state_dict(parts.pop("model"), strict=False)
    # Fused optimisers walk a parameter and its state in memory order, so their layouts must agree.
    values = [value for group in optimizer.param_groups for value in group["params"]]
    state = {
        int(index): {
            name: torch.empty_like(values[int(index)]).copy_(saved) if name != "step" else saved
            for name, saved in part.items()
        }
        for index, part in parts.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    log.rows = position["rows"]
    log.open_row.update(position["open_row"])
    return int(position["done"])
