"""Writes that a crash cannot leave half done."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from embodied.spec import InputError

_LOCK = ".lock"


def write_bytes(path: Path, content: bytes) -> None:
    with new_file(path) as draft:
        draft.write_bytes(content)


@contextmanager
def new_file(path: Path, shared: bool = False) -> Iterator[Path]:
    """Yields a place to write it. If `shared`, others may be writing the same file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft(path.with_name(f"{path.name}.{uuid4().hex}") if shared else path)
    try:
        yield draft
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, json.dumps(value, indent=2, allow_nan=False).encode())


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields a place to build the folder in. It appears at `path`, whole, when the block ends."""
    if path.resolve() == Path.cwd():  # a shell in it would be left in the folder that it replaces
        raise InputError("The current folder cannot be replaced. Choose a new one with --out.")
    draft = _draft(path)
    shutil.rmtree(draft, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    for file in draft.rglob("*"):
        _sync(file)
    draft.rename(path)
    _sync(path.parent)


@contextmanager
def locked(folder: Path, doing: str) -> Iterator[None]:
    """For this process alone."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another process is {doing} in {folder}.") from None
    with held:
        yield


def is_free(folder: Path) -> bool:
    """Whether nothing is there but what a crash may have left."""
    return not folder.is_file() and all(p.name == _LOCK or _is_draft(p) for p in folder.glob("*"))


def _is_draft(path: Path) -> bool:
    return path.name.startswith(".") and path.name.endswith(".draft")


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.draft")


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
