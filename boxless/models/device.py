"""Where a network runs, and at what precision."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Self

import torch

from boxless.core.errors import BoxlessError
from boxless.core.params.common import RuntimeParams
from boxless.models.attention import PlainAttention


@dataclass(frozen=True)
class Compute:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, params: RuntimeParams) -> Self:
        cuda = params.device != "cpu" and torch.cuda.is_available()
        if params.device == "cuda" and not cuda:
            raise BoxlessError("runtime.device is cuda, but torch finds no CUDA device; set it to auto")
        if cuda:
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = torch.cpu._is_avx512_bf16_supported()
        bf16 = params.precision == "bf16" or (params.precision == "auto" and native)
        return cls(torch.device("cuda" if cuda else "cpu"), bf16)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """`autocast` for a large network that does not train."""
        plain = self.bf16 and self.device.type == "cpu" and not torch.cpu._is_amx_tile_supported()
        with self.autocast(), PlainAttention() if plain else nullcontext():
            yield

    def __str__(self) -> str:
        return f"{self.device.type} in {'bf16' if self.bf16 else 'float32'}"
