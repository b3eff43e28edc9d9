"""Messages between our own two processes, whose versions of numpy and Gymnasium may differ."""

from __future__ import annotations

import io
import pickle
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from gymnasium import spaces


class _Portable(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """These pickle their private parts, which change between versions."""
        if isinstance(value, np.ndarray):
            return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))
        if isinstance(value, np.generic):
            return type(value.item()), (value.item(),)
        if isinstance(value, spaces.Box):
            return spaces.Box, (value.low, value.high, None, value.dtype.str)
        if isinstance(value, spaces.Dict):
            return spaces.Dict, (list(value.spaces.items()),)
        return NotImplemented


def send(pipe: Connection, message: Any) -> None:
    buffer = io.BytesIO()
    _Portable(buffer, 5).dump(message)
    pipe.send_bytes(buffer.getbuffer())
