"""A scripted operator for Push-T, with a person's flaws.

It picks the push that best reduces the pose error, walks round the T to it, and pushes. It
misjudges the pose, its hand drifts, its pace differs between episodes, and it sometimes pauses.
"""

import numpy as np

from embodied.spec import STATE, Observations
from sims.push_t import geometry
from sims.push_t.geometry import GYRATION_RADIUS, PUSHER_RADIUS, rotate

STANDOFF = 0.012  # m between the pusher and the T before a push
PACE = (0.012, 0.022)  # m per step
DRIFT = 0.12  # of the step's length
MISJUDGEMENT = 0.1  # of the pose error
PAUSE_CHANCE = 0.03
TRAVEL_COST = 1.0  # alignment given up per metre of walking
LOYALTY = 0.2  # alignment given up to stay with the current push

# Contact points in units of 1.5 cm from the bar's centre, and the direction of each push.
_CONTACTS = np.array(
    [
        *([x, 1, 0, -1] for x in (-3.3, -1.5, 0, 1.5, 3.3)),
        *([x, -1, 0, 1] for x in (-3.3, 3.3)),
        *([4 * side, 0, -side, 0] for side in (-1, 1)),
        *([side, y, -side, 0] for side in (-1, 1) for y in (-2.8, -4.5, -6.3)),
        [0, -7, 0, 1],
    ]
)
_PUSH = _CONTACTS[:, 2:]
_POINT = geometry.BOX_CENTRES[0] + 0.015 * _CONTACTS[:, :2]
_TOUCH = _POINT - PUSHER_RADIUS * _PUSH

# How each push moves the T: x, y, and the angle times the radius of gyration.
_TORQUE = _POINT[:, 0] * _PUSH[:, 1] - _POINT[:, 1] * _PUSH[:, 0]
_TWIST = np.column_stack([_PUSH, _TORQUE / GYRATION_RADIUS])
_GAIN = np.linalg.norm(_TWIST, axis=1)

_OUTWARD = np.array([[1, 1], [-1, 1], [-1, -1], [-1, -1], [1, -1], [1, -1]])
_CORNERS = geometry.OUTLINE[[0, 1, 2, 4, 5, 7]] + (PUSHER_RADIUS + STANDOFF) * _OUTWARD
_WAYPOINTS = np.concatenate([_TOUCH - STANDOFF * _PUSH, _CORNERS])


def _direct_distances(points: np.ndarray) -> np.ndarray:
    """From each point to each waypoint; infinite where the line would brush the T."""
    offsets = _WAYPOINTS - points[:, None]
    samples = points[:, None, None] + np.linspace(0.04, 1, 25)[:, None] * offsets[:, :, None]
    needed = np.minimum(geometry.clearance(points) - 1e-4, STANDOFF / 2)
    free = geometry.clearance(samples).min(-1) > needed[:, None]
    return np.where(free, np.linalg.norm(offsets, axis=-1), np.inf)


def _shortest_walks() -> np.ndarray:
    walks = _direct_distances(_WAYPOINTS)
    for via in range(len(walks)):
        walks = np.minimum(walks, walks[:, via, None] + walks[via])
    return walks[:, : len(_CONTACTS)]


_WALKS = _shortest_walks()  # (waypoint, contact)


class ScriptedOperator:
    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self._contact = np.full(size, -1)
        self._pace = rng.uniform(*PACE, size)
        self._wander = rng.normal(size=(size, 5))  # slow noise: hand x, y; eye x, y, angle

    def act(self, ids: np.ndarray, observations: Observations) -> np.ndarray:
        rows, state = np.arange(len(ids)), observations[STATE]
        wander = 0.8 * self._wander[ids] + 0.6 * self._rng.normal(size=(len(ids), 5))
        self._wander[ids] = wander
        position, block, angle = state[:, :2], state[:, 2:4], state[:, 4]

        # From here on, everything is in the T's frame.
        pusher = rotate(position - block, -angle)
        error = np.column_stack([rotate(-block, -angle), -angle * GYRATION_RADIUS])
        error += MISJUDGEMENT * np.linalg.norm(error, axis=1, keepdims=True) * wander[:, 2:]
        progress = error @ _TWIST.T / _GAIN
        alignment = progress / (np.linalg.norm(error, axis=1, keepdims=True) + 1e-9)

        direct = _direct_distances(pusher)
        direct[direct < 0.006] = np.inf  # a waypoint that is reached leads nowhere
        routes = direct[:, :, None] + _WALKS
        loyal = np.arange(len(_CONTACTS)) == self._contact[ids, None]
        walk = np.minimum(routes.min(1), 1.0)
        contact = self._contact[ids] = (alignment - TRAVEL_COST * walk + LOYALTY * loyal).argmax(1)

        push, to_touch = _PUSH[contact], _TOUCH[contact] - pusher
        gap = (to_touch * push).sum(1)
        sideways = np.linalg.norm(to_touch - gap[:, None] * push, axis=1)
        lined_up = (sideways < 0.008) & (gap > -0.005) & (gap < 2 * STANDOFF)
        depth = (0.7 * progress[rows, contact] * _GAIN[contact]).clip(0.002, 0.7 * self._pace[ids])
        waypoint = _WAYPOINTS[routes[rows, :, contact].argmin(1)]
        move = np.where(lined_up[:, None], to_touch + depth[:, None] * push, waypoint - pusher)

        length = np.linalg.norm(move, axis=1, keepdims=True) + 1e-9
        stride = np.minimum(length, self._pace[ids, None])
        move = stride * (move / length + DRIFT * wander[:, :2])
        move[self._rng.random(len(ids)) < PAUSE_CHANCE] = 0
        return position + rotate(move, angle)
