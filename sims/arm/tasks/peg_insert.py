"""Pick up a square peg, and sink it to the bottom of a socket with 4 mm of play on each side."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from sims.arm.skills import Grasp, resting, shifted
from sims.arm.task import SQUARE, ArmTask, Start, View

WIDTH, LENGTH, DEPTH = 0.03, 0.07, 0.03


class PegInsert(ArmTask):
    scene = Path(__file__).with_suffix(".xml")
    things = {"peg": SQUARE, "socket": SQUARE}

    def start(self, rng: np.random.Generator) -> Start:
        peg = rng.uniform((-0.07, -0.15, LENGTH / 2, -0.35), (0.07, -0.06, LENGTH / 2, 0.35))
        socket = rng.uniform((-0.07, 0.06, DEPTH / 2, -0.35), (0.07, 0.15, DEPTH / 2, 0.35))
        return Start({"peg": tuple(peg), "socket": tuple(socket)}, "Insert the peg in the socket.")

    def stages(self, view: View) -> list[Tensor]:
        peg, grasp, goal = self._parts(view)
        above = (peg - goal)[:, :2].norm(dim=1) < 0.008
        return [grasp.reached, grasp.holding, above, resting(peg, goal, 0.008)]

    def script(self, view: View) -> list[Tensor]:
        peg, grasp, goal = self._parts(view)
        return [grasp.place(peg, goal, rim=DEPTH, tolerance=0.004)]

    def failed(self, upright: Mapping[str, Tensor]) -> Tensor:
        return upright["peg"] < 0.7  # a hand that points down cannot stand it up again

    def _parts(self, view: View) -> tuple[Tensor, Grasp, Tensor]:
        peg, goal = view.poses["peg"], shifted(view.poses["socket"], z=(LENGTH - DEPTH) / 2)
        return peg, Grasp.of(view, shifted(peg, z=0.022), WIDTH), goal
