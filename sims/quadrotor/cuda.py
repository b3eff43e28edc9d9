"""The simulator's kernels for a GPU: a thread per vehicle, on memory that torch owns."""

from typing import Any

import numpy as np
import torch
from numba import cuda
from torch import Tensor

from embodied.spec import InputError
from sims.quadrotor import fields
from sims.quadrotor.dynamics import integrate
from sims.quadrotor.starts import restart
from sims.quadrotor.task import advance, describe, give_command, place_target, sense
from sims.quadrotor.vectors import LANES, get

THREADS = 2 * LANES

# numba-cuda 0.30 cannot compile anything without this name, which numpy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)


def step(memory: Any, streams: Any, setup: Any, commands: Any, outputs: Any) -> None:
    vehicle = cuda.grid(1)
    if vehicle < len(commands):
        block, lane = memory[vehicle // LANES], vehicle % LANES
        give_command(block, lane, commands, vehicle)
        advance(block, lane)
        if get(block, fields.ENDED, lane):
            restart(block, lane, setup[0], streams[vehicle])
        place_target(block, lane)
        sense(block, lane)
        describe(block, lane)
        for row in range(fields.OUTPUT_COUNT):
            outputs[row, vehicle] = get(block, fields.OUTPUTS + row, lane)


def coast(memory: Any, steps: int) -> None:
    vehicle = cuda.grid(1)
    if vehicle < len(memory) * LANES:
        block, lane = memory[vehicle // LANES], vehicle % LANES
        for _ in range(steps):
            integrate(block, lane)


_step, _coast = cuda.jit(step, fastmath=True), cuda.jit(coast, fastmath=True)


class CudaFleet:
    """Vehicles in torch tensors. Kernels run on torch's stream, in order with its own work."""

    arrays: Any = torch

    def __init__(self, count: int, device: str) -> None:
        if device != "cuda" or not torch.cuda.is_available():
            raise InputError(f"device must be cpu, or cuda where torch finds a GPU, not {device}.")
        if not cuda.is_available():
            raise InputError("In embodied's checkout, run: uv pip install '.[cuda]'")
        self.memory = torch.zeros(-(-count // LANES), fields.COUNT * LANES, device=device)
        self.streams = torch.zeros(count, 1, dtype=torch.int64, device=device)
        self._memory, self._streams = _shared(self.memory), _shared(self.streams)
        self._setups: tuple[np.ndarray | None, Any] = (None, None)

    def array(self, values: Any, dtype: str = "float32") -> Tensor:
        tensor = torch.as_tensor(values, dtype=getattr(torch, dtype), device=self.memory.device)
        return tensor.detach().contiguous()

    def step(self, setup: np.ndarray, commands: Tensor) -> Tensor:
        """Returns a new tensor of the output fields, a row each."""
        if setup is not self._setups[0]:
            self._setups = setup, cuda.to_device(setup)
        outputs = self.memory.new_empty(fields.OUTPUT_COUNT, len(commands))
        self._launch(_step, self._streams, self._setups[1], _shared(commands), _shared(outputs))
        return outputs

    def coast(self, steps: int) -> None:
        """The dynamics alone, under the commands that the motors have."""
        self._launch(_coast, steps)

    def close(self) -> None:
        pass

    def _launch(self, kernel: Any, *arguments: Any) -> None:
        stream = cuda.external_stream(torch.cuda.current_stream().cuda_stream)
        kernel[-(-len(self.memory) * LANES // THREADS), THREADS, stream](self._memory, *arguments)


def _shared(tensor: Tensor) -> Any:
    return cuda.as_cuda_array(tensor, sync=False)
