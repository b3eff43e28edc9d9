"""What every package agrees on: feature names, the action spec, `info` keys and errors."""

import operator
from enum import IntEnum
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from embodied.spec.errors import InputError, TrainingError
from embodied.spec.observations import STATE, Features, Kind, Observations, describe, kind_of

__all__ = ["STATE", "Features", "InputError", "Kind", "Observations", "TrainingError", "describe"]

ACTION = "action"
GRAVITY = 9.81  # m/s²
USUAL_RATE_HZ = 10  # of an environment or a data set that does not say
SUCCESS_KEYS = ("is_success", "success", "succeed")

# How a quantity answers a vehicle's two mirrors: bit 0 is set if it changes sign when front and
# back are swapped, and bit 1 if it does when left and right are.
type Parity = int
SCALAR, DIRECTION, ROTATION = (0,), (1, 2, 0), (2, 1, 3)  # the last two: along or about x, y, z


class Actor(IntEnum):
    """Who chose an action."""

    POLICY = 0
    SCRIPT = 1
    PERSON = 2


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
    controller: str | None = None  # the simulator's name for it, such as ManiSkill's control_mode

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
    any_image_size: bool = Field(default=False, exclude_if=operator.not_)

    def of_kind(self, *kinds: Kind) -> Features:
        return {n: shape for n, shape in self.features.items() if kind_of(n, shape) in kinds}

    def require(self, other: Interface, ours: str, theirs: str) -> None:
        """Raise unless `other` has each of our features, and actions that mean the same."""
        kinds = (Kind.POINTS, Kind.IMAGE) if self.any_image_size else (Kind.POINTS,)
        any_size = self.of_kind(*kinds).keys() & other.of_kind(*kinds).keys()
        if any(other.features.get(n) != s for n, s in self.features.items() if n not in any_size):
            raise InputError(
                f"The observations differ: {ours} has {describe(self.features)}, "
                f"but {theirs} has {describe(other.features)}."
            )
        if self.action.size != other.action.size:
            raise InputError(
                f"The actions differ: {ours} has shape {self.action.shape}, "
                f"but {theirs} has shape {other.action.shape}."
            )
        for field in ("units", "frame", "mode", "rate_hz", "controller"):
            mine, yours = getattr(self.action, field), getattr(other.action, field)
            if None not in (mine, yours) and mine != yours:
                raise InputError(
                    f"The actions differ in {field}: {ours} has {mine}, but {theirs} has {yours}."
                )
