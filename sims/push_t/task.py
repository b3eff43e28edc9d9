"""The physics, the starts and the success rule of Push-T. The goal pose is the origin."""

from collections.abc import Sequence

import mujoco
import numpy as np
from gymnasium.spaces import Box
from mujoco.batch import Batch
from PIL import Image, ImageDraw

from embodied.spec import STATE, ActionSpec, Observations
from sims.divergence import has_diverged
from sims.push_t import geometry
from sims.push_t.operator import ScriptedOperator
from sims.task import Status, Task

RATE_HZ = 10
SUBSTEPS = 10
START_RANGE = 0.12  # m, of the T from the goal, per axis
PUSHER_START_RANGE = 0.2  # m
BLOCK_RANGE = 0.25  # m; the pusher can still get behind a T at this limit
PUSHER_RANGE = 0.36  # m
MAX_TRAVEL = 0.03  # m per step
POSITION_TOLERANCE = 0.01  # m
ANGLE_TOLERANCE = 0.1  # rad

# The table's friction is drag on the T's joints. In slow pushing that gives the motion of an
# ellipsoidal limit surface, without the cost of contacts with the table.
_DRAG = 5.0  # N s/m
_BOXES = "".join(
    f'<geom type="box" pos="{x} {y} 0" size="{half_x} {half_y} 0.02" density="1000"/>'
    for (x, y), (half_x, half_y) in zip(geometry.BOX_CENTRES, geometry.BOX_HALVES, strict=True)
)
_SCENE = f"""
<mujoco model="push_t">
  <option timestep="{1 / (RATE_HZ * SUBSTEPS)}" integrator="implicitfast" gravity="0 0 0"/>
  <default><geom friction="0.5" solref="0.02 1" solimp="0.99 0.99 0.001"/></default>
  <worldbody>
    <body name="pusher">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <geom type="sphere" size="{geometry.PUSHER_RADIUS}" mass="20"/>
    </body>
    <body name="block">
      <joint type="slide" axis="1 0 0" damping="{_DRAG}" range="-{BLOCK_RANGE} {BLOCK_RANGE}"/>
      <joint type="slide" axis="0 1 0" damping="{_DRAG}" range="-{BLOCK_RANGE} {BLOCK_RANGE}"/>
      <joint type="hinge" axis="0 0 1" damping="{_DRAG * geometry.GYRATION_RADIUS**2}"/>
      {_BOXES}
    </body>
  </worldbody>
  <actuator>
    <position joint="x" kp="32000" kv="1600"/>
    <position joint="y" kp="32000" kv="1600"/>
  </actuator>
</mujoco>
"""


class PushT(Task):
    """Observations: pusher x, y, the T's x, y and angle. Actions: the pusher's target x, y."""

    action_spec = ActionSpec(
        shape=(2,),
        low=(-PUSHER_RANGE,) * 2,
        high=(PUSHER_RANGE,) * 2,
        names=("x", "y"),
        units="m",
        frame="world",
        mode="absolute",
        rate_hz=RATE_HZ,
    )

    def __init__(self, size: int, threads: int) -> None:
        self.size = size
        limits = np.array([0.5, 0.5, 0.5, 0.5, np.pi], np.float32)
        self.spaces = {STATE: Box(-limits, limits)}
        self._batch = Batch(mujoco.MjModel.from_xml_string(_SCENE), size, threads)
        self._qpos, self._ctrl = self._batch.bind("qpos"), self._batch.bind("ctrl")

    def reset(self, ids: np.ndarray, rngs: Sequence[np.random.Generator]) -> None:
        self._batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for index, rng in zip(ids, rngs, strict=True):
            self._qpos[index] = _draw_start(rng)

    def step(self, ids: np.ndarray, actions: np.ndarray) -> Status:
        pusher = self._qpos[ids, :2]
        travel = actions.clip(-PUSHER_RANGE, PUSHER_RANGE) - pusher
        distance = np.linalg.norm(travel, axis=1, keepdims=True)
        self._ctrl[ids] = pusher + travel * MAX_TRAVEL / np.maximum(distance, MAX_TRAVEL)
        self._batch.step(ids, SUBSTEPS)
        success, diverged = self.succeeded(ids), has_diverged(self._batch, ids)
        return Status(success.astype(int), success & ~diverged, np.zeros_like(success), diverged)

    def observe(self, ids: np.ndarray) -> Observations:
        state = self._qpos[ids]
        state[:, 4] = geometry.wrap(state[:, 4])
        return {STATE: state.astype(np.float32)}

    def succeeded(self, ids: np.ndarray) -> np.ndarray:
        x, y, angle = self._qpos[ids, 2:].T
        aligned = np.abs(geometry.wrap(angle)) < ANGLE_TOLERANCE
        return aligned & (np.hypot(x, y) < POSITION_TOLERANCE)

    def operator(self, size: int, rng: np.random.Generator) -> ScriptedOperator:
        return ScriptedOperator(size, rng)

    def render(self, index: int) -> np.ndarray:
        """A 256 x 256 view from above. It is drawn in 2D, so it needs no GL."""
        side, half_view = 512, 0.28  # drawn at twice the size, for smooth edges

        def pixels(points: np.ndarray) -> list[float]:
            return ((points * [1, -1] / half_view + 1) * side / 2).ravel().tolist()

        pusher, block, angle = np.split(self._qpos[index], [2, 4])
        image = Image.new("RGB", (side, side), "#f6f4ef")
        draw = ImageDraw.Draw(image)
        draw.polygon(pixels(geometry.OUTLINE), "#a9dfb4")
        draw.polygon(pixels(block + geometry.rotate(geometry.OUTLINE, angle[0])), "#5b6b80")
        draw.circle(pixels(pusher), geometry.PUSHER_RADIUS / half_view * side / 2, "#e4572e")
        return np.asarray(image.reduce(2))


def _draw_start(rng: np.random.Generator) -> np.ndarray:
    limits = np.array([START_RANGE, START_RANGE, np.pi])
    block = rng.uniform(-limits, limits)
    while True:
        pusher = rng.uniform(-PUSHER_START_RANGE, PUSHER_START_RANGE, 2)
        if geometry.clearance(geometry.rotate(pusher - block[:2], -block[2])) > 0.005:
            return np.concatenate([pusher, block])
