"""Run the stages in order, try and test what each one makes, and write the report."""

import json
import platform
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from embodied import files, run_folder
from embodied.config import Config
from embodied.data import store
from embodied.data.episode import Episode, worth_imitating
from embodied.evaluation import Score, evaluate, measure_latency
from embodied.inputs import Inputs
from embodied.journal import Journal
from embodied.monitor import Monitor
from embodied.report.page import write_report
from embodied.report.text import headline
from embodied.rollout.collector import Collector
from embodied.rollout.drivers import Deployed
from embodied.seeds import Purpose, seed_torch
from embodied.spec import InputError
from embodied.stages.distill import distill
from embodied.stages.imitate import imitate
from embodied.stages.offline import offline, vet_offline
from embodied.stages.online import online
from embodied.stages.session import Session
from embodied.summary import StageResult, Summary
from policies.network import hidden_precision
from policies.policy import Policy
from policies.saving import load_policy, save_policy
from sims.envs import Envs

START = "start"  # a given policy is tried and tested like a stage that does nothing
STAGES: dict[str, Callable[[Session, Policy], Policy]] = {
    START: lambda _, policy: policy,
    "imitate": imitate,
    "offline": offline,
    "online": online,
    "distill": distill,
}


def train(config: Config, inputs: Inputs, envs: Envs | None, folder: Path, cores: int) -> Summary:
    """Start or resume the run in `folder`."""
    if config.device == "cuda" and not torch.cuda.is_available():
        raise InputError("device is cuda, but torch finds no GPU.")
    torch.set_num_threads(cores)
    scripted = (
        Collector(envs, config.seed).demonstrate(config.demonstrations)
        if envs and config.demonstrations
        else []
    )
    demonstrations = worth_imitating(inputs.episodes + scripted)
    seed_torch(config.seed, "policy")
    policy = inputs.start or Policy.untrained(
        config.policy,
        inputs.interface,
        [episode.observations for episode in demonstrations],
        [episode.actions for episode in demonstrations],
    )
    dtype = hidden_dtype(config)

    with (
        run_folder.claim(folder, config, inputs.fingerprint),
        Monitor(folder / "tensorboard") as monitor,
    ):
        for note in inputs.notes:
            monitor.say(note)
        run = _Run(config, envs, folder, monitor)
        run.episodes += inputs.episodes + scripted
        if envs and scripted:
            store.write_shard(
                folder / "episodes" / f"demonstrations{store.SUFFIX}", envs.interface, scripted
            )
            run.unbilled_steps = sum(map(len, scripted))
        with hidden_precision(dtype):
            for name in (START, *inputs.stages) if inputs.start else inputs.stages:
                policy = run.stage(name, policy.to(config.device))
        _save_once(policy, folder / "policy")

        lengths = [len(episode) for episode in demonstrations]
        summary = Summary(
            format_version=run_folder.FORMAT_VERSION,
            env=config.env.id,
            seed=config.seed,
            notes=inputs.notes,
            demonstrations={"episodes": len(lengths), "mean_steps": np.mean(lengths or [0])},
            machine={
                "processor": platform.machine(),
                "cores": cores,
                "device": config.device,
                "precision": str(dtype).removeprefix("torch."),
            },
            start=run.results[0] if inputs.start else None,
            stages=run.results[bool(inputs.start) :],
            env_steps=sum(result.env_steps for result in run.results),
            seconds=sum(result.seconds for result in run.results),
        )
        files.write_json(folder / "summary.json", summary.model_dump(mode="json"))
        monitor.progress("report", 0, 1)
        write_report(folder, config, summary)
    return summary


def hidden_dtype(config: Config) -> torch.dtype:
    """bfloat16 is three to four times as fast where the processor has it, and far slower elsewhere."""
    if config.precision != "auto":
        return getattr(torch, config.precision)
    native = config.device == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


class _Run:
    def __init__(self, config: Config, envs: Envs | None, folder: Path, monitor: Monitor) -> None:
        self._config, self._folder, self._monitor = config, folder, monitor
        self._collector, self._tester = (
            envs and Collector(envs, config.seed, folder / name, monitor.progress)
            for name in ("episodes", "tests")
        )
        self.episodes: list[Episode] = []
        self.results: list[StageResult] = []
        self.unbilled_steps = 0

    def stage(self, name: str, given: Policy) -> Policy:
        folder = self._folder / "stages" / name
        if (folder / "result.json").exists():
            result = StageResult.model_validate(json.loads((folder / "result.json").read_bytes()))
            for batch, count in result.batches:
                assert self._collector is not None
                self.episodes += self._collector.recall(batch, count)
        else:
            result = self._run_stage(name, given, folder)
            files.write_json(folder / "result.json", result.model_dump(mode="json"))
        (folder / "checkpoint.safetensors").unlink(missing_ok=True)
        self.results.append(result)
        self.unbilled_steps = 0
        self._monitor.say(headline(result))
        return load_policy(folder / "policy")

    def _run_stage(self, name: str, given: Policy, folder: Path) -> StageResult:
        config = self._config
        journal = Journal(folder / "checkpoint.safetensors", config.seed, name)
        earlier_steps = sum(result.env_steps for result in self.results)
        session = Session(
            name,
            folder,
            config,
            journal,
            self._monitor,
            self._collector,
            self.episodes,
            earlier_steps,
            self.unbilled_steps,
        )
        made = STAGES[name](session, given)
        trial, handed_on = self._try(session, given, made)
        journal.save()
        policy = made if handed_on else given
        _save_once(policy, folder / "policy")

        test = (
            evaluate(self._tester, policy, config.evaluation.episodes, name)
            if self._tester
            else None
        )
        return StageResult(
            name=name,
            **(test.model_dump(exclude={"return_error"}) if test else {}),
            env_steps=session.env_steps,
            handed_on=handed_on,
            network_passes=policy.config.steps + (policy.refiner is not None),
            latency_ms=measure_latency(policy, self.episodes[0]).model_dump(),
            trial=trial and trial.model_dump(),
            gate=session.decisions,
            curves=journal.curves,
            batches=session.batches,
            seconds=journal.seconds,
        )

    def _try(self, session: Session, given: Policy, made: Policy) -> tuple[Score | None, bool]:
        """The trial of the policy to hand on, and whether that is the new one."""
        if not self._collector:
            return None, session.name != "distill" or vet_offline(session, given, made)
        trial = Score.of(
            session.collect("trial", Deployed(made), self._config.evaluation.trial, Purpose.TRIAL)
        )
        if self.results and trial.is_worse_than(
            before := Score.model_validate(self.results[-1].trial)
        ):
            return before, False
        return trial, True


def _save_once(policy: Policy, folder: Path) -> None:
    if not folder.exists():
        with files.new_folder(folder) as draft:
            save_policy(policy, draft)
