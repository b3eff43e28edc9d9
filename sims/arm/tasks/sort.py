"""Put each of three cubes in the bin that the instruction names."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sims.arm.skills import Grasp, choose, shifted
from sims.arm.task import OBLONG, SQUARE, ArmTask, Start, View

CUBES, BINS = ("red", "green", "blue"), ("white", "black")
WIDTH, SLOT = 0.032, 0.055
BIN_HALVES = (0.05, 0.08)  # within which a cube's centre is in the bin


class Sort(ArmTask):
    scene = Path(__file__).with_suffix(".xml")
    things = dict.fromkeys(CUBES, SQUARE) | dict.fromkeys(BINS, OBLONG)
    goal_size = len(CUBES)  # each one's bin

    def start(self, rng: np.random.Generator) -> Start:
        lanes = rng.permutation([-0.12, 0, 0.12]) + rng.uniform(-0.02, 0.02, 3)
        poses = {
            cube: (rng.uniform(-0.13, -0.03), y, WIDTH / 2, rng.uniform(-0.5, 0.5))
            for cube, y in zip(CUBES, lanes, strict=True)
        }
        bins = rng.integers(len(BINS), size=len(CUBES)).tolist()
        a, b, c = (f"the {CUBES[i]} cube in the {BINS[bins[i]]} bin" for i in rng.permutation(3))
        return Start(poses, f"Put {a}, {b} and {c}.", bins)

    def stages(self, view: View) -> list[Tensor]:
        parts = [self._parts(view, index) for index in range(len(CUBES))]
        done = torch.stack([inside & grasp.clear for _, grasp, _, inside in parts]).sum(0)
        return [done > count for count in range(len(CUBES))]

    def script(self, view: View) -> list[Tensor]:
        parts = [self._parts(view, index) for index in range(len(CUBES))]
        moves = [grasp.place(cube, slot, 0.016, 0.008) for cube, grasp, slot, _ in parts]
        target = parts[0][1].let_go()
        for (*_, inside), move in reversed(list(zip(parts, moves, strict=True))):
            target = choose(~inside, move, target)
        for (_, grasp, _, inside), move in zip(parts, moves, strict=True):
            target = choose(grasp.holding, move, target)
            target = choose(inside & ~grasp.clear, grasp.let_go(), target)
        return [target]

    def _parts(self, view: View, index: int) -> tuple[Tensor, Grasp, Tensor, Tensor]:
        cube = view.poses[CUBES[index]]
        its_bin = choose(view.goal[:, index] == 0, *(view.poses[name] for name in BINS))
        within = ((cube - its_bin)[:, :2].abs() < cube.new_tensor(BIN_HALVES)).all(1)
        slot = shifted(its_bin, y=SLOT * (index - 1), z=WIDTH / 2)
        return cube, Grasp.of(view, cube, WIDTH), slot, within & (cube[:, 2] < WIDTH / 2 + 0.004)
