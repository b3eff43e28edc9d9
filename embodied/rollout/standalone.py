"""A collector outside any run, for `embodied eval` and `embodied collect`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from embodied import machine
from embodied.config import Config, EnvConfig, OperatorConfig
from embodied.config_files import load_setting
from embodied.data.episode import Episode
from embodied.inputs import adapted, require_instruction
from embodied.progress import OnProgress, progress_bar
from embodied.rollout.attended import Attendance, typical_step
from embodied.rollout.collector import Batch, Collector
from embodied.rollout.drivers import Deployed
from embodied.rollout.teacher import Teacher
from embodied.run_folder import config_around
from embodied.simulators import core_count, environments
from embodied.spec import InputError
from policies.policy import Policy

PRACTICE = 20  # episodes, from which a scripted operator knows its own typical step
_SENSOR_OPTIONS = ("sensors", "obs_mode")  # of our arm tasks, and of ManiSkill's


class Bench(NamedTuple):
    collector: Collector
    policy: Policy | None
    env: EnvConfig
    cores: int
    on_progress: OnProgress

    def corrections(
        self, count: int, protocol: Literal["takeover", "rac"], seed: int
    ) -> list[Episode]:
        """The policy's rollouts, with the scripted operator's help."""
        assert self.policy is not None
        practice = Collector(self.collector.envs, seed).demonstrate(PRACTICE)
        how = Attendance(OperatorConfig(protocol=protocol), None, typical_step(practice))
        return self.collector.order(
            Batch("corrections", Deployed(self.policy), count, attendance=how)
        )()

    def teacher(self, steps: int, seed: int) -> Teacher:
        """Trained in the same environment, with its cameras off."""
        options = {k: v for k, v in self.env.options.items() if k not in _SENSOR_OPTIONS}
        with environments(self.env.model_copy(update={"options": options}), self.cores) as envs:
            assert envs is not None
            teacher = Teacher(envs)
            teacher.train(steps, seed, self.on_progress)
        return teacher


@contextmanager
def open_bench(
    policy: Policy | None,
    policy_path: Path | None,
    env_id: str | None,
    overrides: Sequence[str],
    seed: int,
    folder: Path | None = None,
) -> Iterator[Bench]:
    """Unless `env_id` names another, the environment is that of the policy's run."""
    run = config_around(policy_path) if policy_path else None
    same = isinstance(run, Config) and (not env_id or (env_id == run.env.id and not run.env.tasks))
    setting = load_setting(
        run.env if isinstance(run, Config) and same else EnvConfig(id=env_id), overrides
    )
    cores = core_count(run.cores if run else None)
    machine.use(setting.device, cores)
    with environments(setting.env, cores) as envs, progress_bar() as on_progress:
        if envs is None:
            raise InputError("Name the environment with --env.")
        if policy:
            sides = f"the policy {policy_path}", f"the environment {setting.env.id}"
            policy = adapted(policy, setting.rename, envs, *sides).to(setting.device)
            if policy.reads_words:
                require_instruction(envs)
        yield Bench(
            Collector(envs, seed, folder, on_progress), policy, setting.env, cores, on_progress
        )
