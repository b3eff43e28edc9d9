"""Gather a run's environment, data and starting policy, and check that they fit together."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from embodied.config import STAGES, Config, EnvConfig
from embodied.data.episode import Episode, worth_imitating
from embodied.data.reading import fitted, read_dataset, renamed
from embodied.spec import InputError, Interface, describe, is_image
from sims.adapters import open_envs
from sims.envs import Envs

if TYPE_CHECKING:
    from policies.policy import Policy

MAX_DEFAULT_CORES = 8  # these networks are too small to gain from more


@dataclass(frozen=True)
class Inputs:
    interface: Interface  # of the policy
    episodes: list[Episode]
    start: "Policy | None"
    stages: tuple[str, ...]
    notes: list[str]
    fingerprint: str


def core_count(wanted: int | None) -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return wanted or min(usable or 1, MAX_DEFAULT_CORES)


@contextmanager
def environments(config: EnvConfig, cores: int) -> Iterator[Envs | None]:
    if config.id is None:
        yield None
        return
    with closing(
        open_envs(config.id, config.options, config.count, cores, config.max_steps)
    ) as envs:
        yield envs


def gather(config: Config, envs: Envs | None) -> Inputs:
    datasets = [read_dataset(Path(path)) for path in config.data]
    for name in config.rename:
        if not any(name in dataset.interface.features for dataset in datasets):
            raise InputError(f"rename names {name}, which no data set has.")
    datasets = [renamed(dataset, config.rename) for dataset in datasets]

    start = None
    if config.start:
        from policies.saving import load_policy

        start = load_policy(config.start)
        interface, owner = start.interface, f"the policy {config.start}"
        if envs:
            interface.require(envs.interface, owner, f"the environment {config.env.id}")
    elif envs:
        owner = f"the environment {config.env.id}"
        interface = _select(envs.interface, config.policy.inputs, owner)
    else:
        owner = f"the data set {config.data[0]}"
        interface = _select(datasets[0].interface, config.policy.inputs, owner)

    episodes = []
    for path, dataset in zip(config.data, datasets, strict=True):
        episodes += fitted(dataset, interface, owner, f"the data set {path}")
    stages, notes = _stages(config, episodes, start)
    notes += _ignored_settings(config, start) if start else _imitation_notes(episodes, interface)
    if not envs and "distill" in stages and "offline" not in stages:
        notes.append("Nothing here can measure the one-step student, so it is handed on unchecked.")
    return Inputs(interface, episodes, start, stages, notes, _fingerprint(episodes, start))


def _select(interface: Interface, names: tuple[str, ...] | None, owner: str) -> Interface:
    features = interface.features
    if names is not None:
        if not names or not set(names) <= features.keys():
            raise InputError(
                f"policy.inputs is {list(names)}, but {owner} has {describe(features)}."
            )
        features = {name: features[name] for name in names}
    if images := {name: shape for name, shape in features.items() if is_image(shape)}:
        others = [name for name in features if name not in images]
        raise InputError(
            f"Policies cannot read images yet, and {owner} has {describe(images)}."
            + (
                f" To train without them, name the inputs: 'policy.inputs=[{', '.join(others)}]'"
                if others
                else ""
            )
        )
    if misnamed := [name for name in features if not name.startswith("observation.")]:
        raise InputError(f"A feature's name must begin with observation., unlike {misnamed[0]}.")
    if not features:
        raise InputError(f"There are no observations in {owner}.")
    return Interface(features=features, action=interface.action)


def _stages(
    config: Config, episodes: list[Episode], start: "Policy | None"
) -> tuple[tuple[str, ...], list[str]]:
    """The stages to run, and why any are left out."""
    impossible, notes = {}, []
    if not config.env.id:
        impossible["online"] = "there is no environment"
        if not any(e.succeeded or (e.rewards is not None and e.rewards.any()) for e in episodes):
            impossible["offline"] = (
                "there is no environment, and the data has no rewards or successes"
            )
    if start and start.config.head == "one_step":
        impossible["offline"] = "the starting policy has no denoising steps"
        if config.online.method == "ppo":
            impossible["online"] = impossible["offline"]
    for name, reason in impossible.items():
        if name in (config.stages or ()):
            raise InputError(f"The stage {name} cannot run: {reason}.")
        if not config.stages:
            notes.append(f"The stage {name} is left out: {reason}.")
    possible = tuple(name for name in STAGES[bool(start) :] if name not in impossible)
    return config.stages or possible, notes


def _imitation_notes(episodes: list[Episode], interface: Interface) -> list[str]:
    notes, imitated = [], worth_imitating(episodes)
    if len(interface.features) > 1:
        notes.append(
            f"The policy reads {describe(interface.features)}; policy.inputs narrows that."
        )
    if unknown := sum(not episode.judged for episode in imitated):
        notes.append(
            f"{unknown} demonstrations have no outcome: they are taken as successes for imitation."
        )
    elif episodes and not any(episode.succeeded for episode in episodes):
        notes.append("No episode in the data succeeded, so all of them are imitated.")
    if failed := len(episodes) - len(imitated):
        notes.append(f"{failed} of {len(episodes)} episodes failed, so imitation leaves them out.")
    return notes


def _ignored_settings(config: Config, start: "Policy") -> list[str]:
    asked, saved = config.policy.model_dump(exclude_unset=True), start.config.model_dump()
    ignored = [f"policy.{key} stays {saved[key]}" for key in asked if asked[key] != saved[key]]
    return [f"The starting policy keeps its own settings: {', '.join(ignored)}."] if ignored else []


def _fingerprint(episodes: list[Episode], start: "Policy | None") -> str:
    digest = hashlib.sha256()
    for episode in episodes:
        digest.update(episode.outcome.encode())
        for values in (*episode.observations.values(), episode.actions, episode.rewards):
            digest.update(b"" if values is None else values.tobytes())
    for tensor in start.state_dict().values() if start else ():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()
