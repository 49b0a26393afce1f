"""Attention as two plain products, for CPUs that have bf16 but no AMX.

There torch's fused kernel gains nothing from bf16, and plain products take half its time.
"""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

MOST_SCORES = 2**24  # the fused kernel never holds them all, so it keeps the large jobs


class PlainAttention(TorchFunctionMode):
    """A context in which every network of this thread attends so, whichever library built it."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        work = _attend if func is functional.scaled_dot_product_attention else func
        return work(*args, **kwargs or {})


def _attend(query: Tensor, key: Tensor, value: Tensor, scale: float | None = None, **options: Any) -> Tensor:
    special = any(isinstance(option, Tensor) or option for option in options.values())  # a mask, or dropout
    if special or query.shape[:-1].numel() * key.shape[-2] > MOST_SCORES:
        return functional.scaled_dot_product_attention(query, key, value, scale=scale, **options)
    return (query * (scale or query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
