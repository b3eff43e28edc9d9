"""How many episodes a run asks of a robot, and of the person beside it."""

from collections.abc import Iterator, Sequence

from embodied.config import Config
from real_robot.robot_map import load_map

RESET_SECONDS = 5


def describe_budget(config: Config, stages: Sequence[str]) -> Iterator[str]:
    assert config.robot is not None
    each = load_map(config.robot).episode_seconds + RESET_SECONDS
    own = {
        "offline": (config.offline.rounds - 1) * config.offline.episodes,
        "online": config.online.rounds * config.online.episodes,
    }
    for name in ("start", *stages) if config.start else stages:
        judging = config.evaluation.trial + config.evaluation.tests(name == stages[-1])
        count = own.get(name, 0) + judging
        minutes = count * each / 60
        episodes = f"{count} episodes on the robot ({judging} judge it)"
        yield f"{name}: {episodes}, {minutes:.0f} min at most."
