"""Named tensors that grow at their end."""

import torch
from torch import Tensor


class Columns:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stored: dict[str, Tensor] = {}
        self._filled: dict[str, int] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._stored[name][: self._filled[name]]

    def take(self, name: str, rows: Tensor) -> Tensor:
        return self._stored[name].index_select(0, rows)  # far quicker than indexing

    @property
    def names(self) -> list[str]:
        return list(self._stored)

    def size(self, name: str) -> int:
        return self._filled.get(name, 0)

    def append(self, **columns: Tensor) -> None:
        for name, values in columns.items():
            start = self.size(name)
            end = self._filled[name] = start + len(values)
            old = self._stored.setdefault(name, values[:0].to(self._device))
            if end > len(old):
                self._stored[name] = old.new_empty((2 * end, *values.shape[1:]))
                self._stored[name][:start] = old[:start]
            self._stored[name][start:end] = values
