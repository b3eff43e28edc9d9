"""The settings of a policy. Free of torch, so that a config is checked at once."""

from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from embodied.spec import Settings

NOISE_LEVELS = 100


class PolicyConfig(Settings):
    head: Literal["diffusion", "flow", "one_step"] = "diffusion"
    schedule: Literal["squaredcos_cap_v2", "linear", "scaled_linear"] = "squaredcos_cap_v2"
    steps: int = Field(default=10, ge=1, le=NOISE_LEVELS, strict=True)  # of denoising
    history: int = Field(default=1, ge=1, le=64, strict=True)  # observations seen
    horizon: int = Field(default=4, ge=1, le=256, strict=True)  # actions predicted
    execute: int = Field(
        default=4, ge=1, strict=True
    )  # actions carried out before the next decision
    actions: Literal["auto", "absolute", "relative"] = "auto"
    inputs: tuple[str, ...] | None = None  # features to read; by default, all
    angles: tuple[NonNegativeInt, ...] | None = None  # state entries in radians; by default, found
    width: int = Field(default=256, ge=2, le=8192, strict=True)
    depth: int = Field(default=4, ge=1, le=32, strict=True)

    @model_validator(mode="after")
    def _executes_what_it_predicts(self) -> Self:
        if self.execute > self.horizon:
            raise ValueError(f"execute ({self.execute}) exceeds horizon ({self.horizon})")
        return self


class Exploration(Settings):
    """The noise of each denoising step, in standardised action units."""

    eta: float = Field(default=1.0, ge=0, le=1, strict=True)  # DDIM's η
    min_std: float = Field(default=0.1, gt=0, strict=True)  # a step without noise has no likelihood
    max_std: float = Field(default=0.3, gt=0, strict=True)
