import json
import os
import shutil
from ctypes import CDLL
from ctypes.util import find_library
from pathlib import Path

import pytest
import torch
import toy
from commands import embodied
from rig.lab import PYTHONS

from embodied.spec.native import load_triton

torch.set_num_threads(1)

LIBRARIES = {
    "egl": find_library("EGL"),
    "vulkan": os.environ.get("VK_ICD_FILENAMES") or shutil.which("nvidia-smi"),
    "ros2": Path(PYTHONS[2]).exists() and shutil.which("unshare"),
}


def pytest_sessionstart():
    """Software Vulkan must be loaded before any test loads the system's X libraries."""
    if driver := os.environ.get("VK_ICD_FILENAMES"):
        load_triton()
        CDLL(json.loads(Path(driver).read_bytes())["ICD"]["library_path"])


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        (program,) = marker.args
        if not shutil.which(program) and not LIBRARIES.get(program):
            outcome = pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip
            outcome(f"needs the program {program}")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    os.environ["EMBODIED_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def ordinary_priority():
    """Under root, the AV1 encoder puts its caller on real-time scheduling, starving others."""
    yield
    if hasattr(os, "sched_setscheduler") and os.sched_getscheduler(0) == os.SCHED_FIFO:
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))


@pytest.fixture(scope="session")
def demonstrations(tmp_path_factory):
    """A zarr of clumsy demonstrations of `toy:Reach-v0`, with no outcomes."""
    return toy.write_zarr(tmp_path_factory.mktemp("data") / "reach.zarr", *toy.demonstrate(60))


@pytest.fixture(scope="session")
def hover_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight") / "hover"
    embodied("train", "crazyflie_hover", "--seed", 100, "--out", folder)
    return folder


@pytest.fixture(scope="session")
def crazyflie_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flight") / "crazyflie"
    embodied("train", "crazyflie", "--seed", 100, "--out", folder)
    return folder
