"""The two engines that an arm task runs on."""

import mujoco

from embodied.spec.errors import needs_extra
from sims.arm.engines.base import Engine
from sims.arm.options import ArmOptions


def open_engine(model: mujoco.MjModel, size: int, threads: int, options: ArmOptions) -> Engine:
    if options.engine == "batch":
        from sims.arm.engines.batch import BatchEngine

        return BatchEngine(model, size, threads)
    with needs_extra("warp", "The engine warp"):
        from sims.arm.engines.warp import WarpEngine
    return WarpEngine(model, size, options.device, options.randomise)
