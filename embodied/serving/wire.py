"""What both ends agree on: msgpack, with arrays as openpi spells them, and the secret."""

import os
from typing import Any

import msgpack
import numpy as np

from embodied.spec import InputError

SECRET = "EMBODIED_SECRET"  # not an option, since other users can read a command line
HISTORY = "history"  # a request's earlier observations, oldest first
PROMPT = "prompt"  # the instruction
SCHEMES = ("ws://", "wss://")
MAX_BYTES = 2**26


def authorization() -> str | None:
    """The value of the header, if there is a secret."""
    secret = os.environ.get(SECRET, "").strip()
    if not (secret.isascii() and secret.isprintable()):
        raise InputError(f"{SECRET} may only hold printable ASCII.")
    return f"Api-Key {secret}" if secret else None


def pack(message: dict[str, Any]) -> bytes:
    content: bytes = msgpack.packb(message, default=_spelled)
    return content


def unpack(content: bytes | str) -> dict[str, Any]:
    try:
        message = msgpack.unpackb(content, object_hook=_restored)
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise InputError(f"The message is not openpi's msgpack: {error!r}") from error
    if not isinstance(message, dict):
        raise InputError(f"The message must be a dictionary, not a {type(message).__name__}.")
    return message


def _spelled(values: np.ndarray) -> dict[bytes, Any]:
    layout = {b"dtype": values.dtype.str, b"shape": values.shape}
    return {b"__ndarray__": True, b"data": values.tobytes()} | layout


def _restored(entries: dict[Any, Any]) -> Any:
    if b"__ndarray__" in entries:  # frombuffer refuses Python objects
        return np.frombuffer(entries[b"data"], entries[b"dtype"]).reshape(entries[b"shape"])
    return entries[b"data"] if b"__npgeneric__" in entries else entries
