"""What every package agrees on: feature names, the action spec, `info` keys and errors."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

STATE = "observation.state"
STATE_ALIASES = (STATE, "state", "agent_pos", "observation", "obs")
ACTION = "action"
GRAVITY = 9.81  # m/s²
SUCCESS_KEYS = ("is_success", "success")

type Features = dict[str, tuple[int, ...]]  # name -> shape of one step
type Observations = dict[str, np.ndarray]  # name -> values, with any leading axes

# How a quantity answers a vehicle's two mirrors: bit 0 is set if it changes sign when front and
# back are swapped, and bit 1 if it does when left and right are.
type Parity = int
SCALAR, DIRECTION, ROTATION = (0,), (1, 2, 0), (2, 1, 3)  # the last two: along or about x, y, z


class InputError(Exception):
    """Something that the user gave is wrong. The message names it; the CLI exits with 2."""


class TrainingError(Exception):
    """Training cannot go on. The last checkpoint is intact."""


class Settings(BaseModel):
    """Base of every config and stored description: frozen, finite, no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ActionSpec(Settings):
    """What one action means. `None` stands for unknown, or for no bound."""

    shape: tuple[int, ...]
    low: tuple[float | None, ...] | None = None  # flattened
    high: tuple[float | None, ...] | None = None
    names: tuple[str, ...] | None = None
    units: str | None = None
    frame: str | None = None
    mode: Literal["absolute", "relative"] | None = None
    rate_hz: float | None = None

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The flat lower and upper bounds, infinite where there is none."""

        def filled(values: tuple[float | None, ...] | None, missing: float) -> np.ndarray:
            values = values or (None,) * self.size
            return np.array([missing if v is None else v for v in values], np.float32)

        return filled(self.low, -np.inf), filled(self.high, np.inf)


class Interface(Settings):
    """What an environment, a data set or a policy observes and does."""

    features: Features
    action: ActionSpec

    @property
    def states(self) -> Features:
        """The features that are not images. Only these are recorded."""
        return {name: shape for name, shape in self.features.items() if not is_image(shape)}

    def require(self, other: "Interface", ours: str, theirs: str) -> None:
        """Raise unless `other` has each of our features, and actions that mean the same."""
        if any(other.features.get(name) != shape for name, shape in self.features.items()):
            raise InputError(
                f"The observations differ: {ours} has {describe(self.features)}, "
                f"but {theirs} has {describe(other.features)}."
            )
        if self.action.size != other.action.size:
            raise InputError(
                f"The actions differ: {ours} has shape {self.action.shape}, "
                f"but {theirs} has shape {other.action.shape}."
            )
        for field in ("units", "frame", "mode", "rate_hz"):
            mine, yours = getattr(self.action, field), getattr(other.action, field)
            if None not in (mine, yours) and mine != yours:
                raise InputError(
                    f"The actions differ in {field}: {ours} has {mine}, but {theirs} has {yours}."
                )


def describe(features: Features) -> str:
    return ", ".join(f"{name} {shape}" for name, shape in features.items()) or "none"


def is_image(shape: tuple[int, ...]) -> bool:
    return len(shape) >= 3


@cache
def feature_names(keys: tuple[str, ...]) -> tuple[str, ...]:
    """LeRobot's names for the keys of a dictionary observation or of a data set."""
    state = next((alias for alias in STATE_ALIASES if alias in keys), None)
    return tuple(
        STATE if key == state else key if key.startswith("observation.") else f"observation.{key}"
        for key in keys
    )


def name_observation(observation: Any) -> Observations:
    """An observation as an environment gives it (array, or nested dictionary), by feature name."""
    if not isinstance(observation, Mapping):
        return {STATE: np.asarray(observation)}
    leaves = dict(_leaves(observation))
    return dict(zip(feature_names(tuple(leaves)), leaves.values(), strict=True))


def _leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, np.ndarray]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", np.asarray(value)


def check_version(found: object, supported: int, what: str) -> None:
    if found != supported:
        raise InputError(
            f"{what} has format version {found}, and this release reads version {supported}. "
            "Upgrade embodied to open it."
        )
