"""Keeps two copies of LLVM in one process apart."""

import os
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module


@cache
def load_triton() -> None:
    """Call this before loading a graphics driver, and before anything that makes torch load triton.

    Loaded plainly after Mesa, triton binds to Mesa's LLVM and crashes. This binds it to its own.
    """
    if sys.platform != "linux":
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        with suppress(ImportError):
            import_module("triton")
    finally:
        sys.setdlopenflags(flags)
