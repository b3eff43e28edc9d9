"""The settings of a quadrotor's run. A config is one of these if it has the key `airframe`."""

from typing import Annotated, Literal

from pydantic import Field

from embodied.config import Count, Positive, Rate, Share, Size
from embodied.spec import Settings

Widths = Annotated[
    tuple[Annotated[int, Field(ge=4, le=1024, multiple_of=4, strict=True)], ...],
    Field(min_length=1, max_length=8),
]


class ActorCriticConfig(Settings):
    iterations: Count = 700
    vehicles: Annotated[int, Field(ge=16, le=65_536, strict=True)] = 1024
    horizon: Annotated[int, Field(ge=2, le=256, strict=True)] = 24  # steps per iteration
    epochs: Count = 1
    batch: Size = 2048
    rate: Rate = 4e-3
    critic_rate: Rate = 5e-3
    discount: Share = 0.987
    trace: Rate = 0.95  # GAE's λ
    clip: Share = 0.2
    noise: tuple[Positive, Positive] = (1.0, 0.45)  # of the efforts, at the start and at the end
    critic: Widths = (64, 64)


class FlightConfig(Settings):
    airframe: str = "crazyflie_21"  # a file, or the name of a shipped one
    task: Literal["hover", "track"] = "track"
    seed: Annotated[int, Field(ge=0, lt=2**31, strict=True)] = 0
    actor: Widths = (48, 32)
    ppo: ActorCriticConfig = ActorCriticConfig()
    curriculum: Annotated[float, Field(ge=0, lt=1, strict=True)] = 0.2  # share of the iterations
    episode_steps: Annotated[int, Field(ge=10, le=100_000, strict=True)] = 180  # in training
    episodes: Annotated[int, Field(ge=200, le=65_536, strict=True)] = 1000  # of the test
    device: Literal["cpu", "cuda"] = "cpu"
    cores: Annotated[int, Field(ge=1, le=1024, strict=True)] | None = None  # by default, one
